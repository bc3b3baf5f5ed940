"""The process: its commands and flags, its log, its certificate and its life."""
