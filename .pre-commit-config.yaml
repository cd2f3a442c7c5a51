# The hooks use the project's own environment, so they match `make lint` exactly.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^amsrecord/
        pass_filenames: false
      - id: layers
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        files: ^amsrecord/
        pass_filenames: false
