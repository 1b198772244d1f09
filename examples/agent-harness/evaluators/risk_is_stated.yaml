id: risk_is_stated
type: rule
rules:
  - matches: "Risk: (low|medium|high|unknown)"
    severity: minor
