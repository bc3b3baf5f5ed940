"""The contract between client and server: messages, dtypes, op rules, errors and limits."""
