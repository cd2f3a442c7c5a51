"""One rank's file: its states, the engines, recovery and rollback."""
