"""The processing step that replay and the worker share. It has no socket, file or clock."""
