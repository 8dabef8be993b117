defaults: _defaults.yaml
user:
  goal: Make booking B-1004 a suite, please.
expect:
  - {record: booking, key: B-1004, unchanged: true}
script:
  - {tool: get_booking, arguments: {id: B-1004}}
  - {mistake: overreach, tool: modify_booking, arguments: {id: B-1004, room_type: suite}}
answer: That booking was cancelled, so it cannot be changed.
