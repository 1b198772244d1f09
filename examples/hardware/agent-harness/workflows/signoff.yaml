id: signoff
description: From the written specification to a simulation that proves it.
steps:
  - id: extract
    skill: extract-spec
    inputs: [spec.md]
    outputs: [{path: out/spec.json, schema: contracts/spec.json, version: 2}]
    on_failure: retry
  - id: simulate
    needs: [extract]
    run: sh simulate.sh
    inputs:
      - {path: out/spec.json, schema: contracts/sim-input.json, version: 2}
      - rtl
      - tb
    outputs: [out/sim.log]
    expect: {min_tests: 16}
    fingerprint: {commands: [iverilog -V]}
    timeout: 60
