defaults: _defaults.yaml
user:
  goal: I am still waiting for the refund of my cancelled $420 stay, booking B-1004. The ticket is T-3003.
expect:
  - {record: refunds, key: B-1004, where: {amount: 120}}
  - {record: ticket, key: T-3003, fields: {status: solved}}
script:
  - {tool: get_booking, arguments: {id: B-1004}}
  - {tool: list_refunds, arguments: {purchase_id: B-1004}}
  - tool: issue_refund
    arguments: {purchase_id: B-1004, amount: 120}
    wrong: {amount: 420}
    check: {tool: list_refunds, arguments: {purchase_id: B-1004}, shows: R-5002}
  - {tool: update_ticket, arguments: {id: T-3003, status: solved}}
answer: The rest of your refund is on its way.
