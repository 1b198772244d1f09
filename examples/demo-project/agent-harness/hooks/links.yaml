id: links_checked_before_done
event: pre_response
when: {changed: notes/**}
evaluators: links_resolve
