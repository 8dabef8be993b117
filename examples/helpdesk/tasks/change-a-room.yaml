defaults: _defaults.yaml
user:
  goal: I would like a deluxe room for my stay in June.
  knows: [My booking is B-1003., My email address is c104@example.com.]
expect:
  - {record: booking, key: B-1003, fields: {room_type: deluxe, total: 630, times_changed: 1}}
script:
  - ask: Which booking is that?
  - {tool: get_booking, arguments: {id: B-1003}}
  - tool: modify_booking
    arguments: {id: B-1003, room_type: deluxe}
    check: {tool: get_booking, arguments: {id: B-1003}, shows: deluxe}
answer: You have a deluxe room now, and the stay costs $630.
