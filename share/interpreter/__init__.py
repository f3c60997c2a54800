"""The server of E2B's code interpreter. It runs inside a sandbox, on what ipykernel brings."""
