tools:
  find_order: read
  refund:
    tier: irreversible
    preapproved:
      arguments:
        amount: {above: 0, below: 100.01}
