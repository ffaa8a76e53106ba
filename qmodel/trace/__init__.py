"""The Trace type, reading and writing logs, and derived variables."""
