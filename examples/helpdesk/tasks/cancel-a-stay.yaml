defaults: _defaults.yaml
user:
  goal: My trip is off. Please cancel my stay at the Harbour Hotel and refund it.
  knows: My email address is c104@example.com.
expect:
  - {record: booking, key: B-1003, fields: {status: cancelled}}
  - {record: refunds, key: B-1003, where: {amount: 420}}
script:
  - ask: What is your email address?
  - {tool: find_customer, arguments: {email: c104@example.com}}
  - {tool: list_bookings, arguments: {customer_id: C-104}}
  - tool: cancel_booking
    arguments: {id: B-1003}
    check: {tool: get_booking, arguments: {id: B-1003}, shows: cancelled}
  - tool: issue_refund
    arguments: {purchase_id: B-1003, amount: 420}
    check: {tool: list_refunds, arguments: {purchase_id: B-1003}, shows: B-1003}
answer: The stay is cancelled, and $420 is on its way back to you.
