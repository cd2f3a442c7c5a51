site_name: amsrecord
docs_dir: build/pages # `make docs` links the pages and the examples here, as they lie in a clone
site_dir: build/site
use_directory_urls: false
strict: true
exclude_docs: __pycache__/
not_in_nav: examples/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2

extra_css: [docs/site.css]

markdown_extensions:
  - mkdocs-click
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_labels: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            filters: ["!^_"]

nav:
  - README.md
  - Begin: [docs/tutorial.md, docs/choosing.md, docs/examples.md]
  - Record:
      - docs/recording.md
      - docs/native.md
      - docs/grids.md
      - docs/particles.md
      - docs/smaller.md
      - docs/cluster.md
  - Train: [docs/reading.md, docs/statistics.md, docs/training.md, docs/deploying.md]
  - Look after files: [docs/troubleshooting.md, docs/sharing.md, docs/other-files.md]
  - Look up:
      - docs/reference.md
      - docs/native-reference.md
      - docs/durability.md
      - docs/format.md
      - docs/performance.md
      - CHANGELOG.md
      - CONTRIBUTING.md
