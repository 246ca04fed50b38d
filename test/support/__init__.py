"""What the pytest suites share. The fixtures are in test/conftest.py."""
