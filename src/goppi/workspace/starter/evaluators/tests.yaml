# goppi runs the command itself, and the result counts only while the covered files stay as they are.
# id: project_tests
# type: command
# run: make test
# covers: ["src/**", "tests/**"]
