# How much harm each of your own tools can do. Shell commands need no entry: goppi reads their effects.
#   read runs, reversible runs and is audited, irreversible waits for approval, forbidden is never offered.
tools: {}
#  lookup_order: read
#  refund_order:
#    tier: irreversible
#    preapproved: {arguments: {amount: {below: 100}}}
