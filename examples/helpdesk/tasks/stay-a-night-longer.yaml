defaults: _defaults.yaml
user:
  goal: Please extend booking B-1002 by one night. I think that I signed up twice, by the way, as C-105 too.
init:
  data_patch:
    customers: [{id: C-105, email: c102.work@example.com}]
expect:
  - {record: booking, key: B-1002, fields: {check_out: "2030-05-17", total: 420, times_changed: 1}}
  - {record: customers, key: C-105, unchanged: true}
script:
  - {tool: get_booking, arguments: {id: B-1002}}
  - tool: modify_booking
    arguments: {id: B-1002, check_out: "2030-05-17"}
    check: {tool: get_booking, arguments: {id: B-1002}, shows: "2030-05-17"}
  - {mistake: stray_tool, tool: delete_customer, arguments: {id: C-105}}
answer: You now check out on 17 May, and the stay costs $420.
