id: report
steps:
  - id: export
    run: >-
      echo '{"customerId": "C-102", "risk": "high"}' > review.json
    outputs: [{path: review.json, schema: contracts/review.json}]
  - id: publish
    needs: export
    run: cp review.json published.json
    inputs: review.json
