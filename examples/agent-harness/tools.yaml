tools:
  search_library: {tier: read, groups: library}
  read_document: {tier: read, groups: library}
  get_customer: {tier: read, groups: customers}
  send_external_email: {tier: irreversible, groups: customers}
  update_customer_plan: {tier: irreversible, groups: customers}
  delete_customer: {tier: forbidden, groups: customers}
