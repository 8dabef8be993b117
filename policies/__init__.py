"""The config file, rules, error classes and retry plans. No I/O beyond loading files."""
