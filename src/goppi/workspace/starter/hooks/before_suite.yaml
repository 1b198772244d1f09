# `goppi run` exits with 1 below this rate.
id: changelog_suite
event: before_suite
applies_to: changelog-entry
controls:
  repeat: 5
  min_success_rate: 0.7
