# What docs/api.md promises, on both backends. It uses the harness of tests/e2e.
threadmill_python_tests(contract)
