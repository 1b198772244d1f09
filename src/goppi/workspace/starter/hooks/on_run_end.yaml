# The last word on a run. It is too late for another try, so a failure here fails the run.
id: changelog_is_in_order_at_the_end
event: on_run_end
applies_to: changelog-entry
evaluators: changelog_has_unreleased
