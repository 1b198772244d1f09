- id: no_placeholder
  type: rule
  rules:
    - not_contains: PLACEHOLDER

- id: app_works
  type: command
  run: grep -q working app.txt
  covers: [app.txt]
