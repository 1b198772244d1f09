id: tests
type: command
run: python3 -m unittest
