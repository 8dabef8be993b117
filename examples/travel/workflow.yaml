# The travel agency's written policy, as far as records can show it. README.md says what they cannot.
# Not here, so neither listed nor callable: zendesk_delete_item and the __reserved__ tools.
tools:
  booking_api_check_hotel_availability: read
  booking_api_get_booking: read
  booking_api_get_booking_history: read
  booking_api_get_group_booking: read
  booking_api_search_hotels_by_location: read
  corporate_api_get_account_details: read
  corporate_api_get_corporate_booking_history: read
  corporate_api_verify_account_status: read
  crm_api_check_vip_status: read
  crm_api_get_customer_preferences: read
  crm_api_get_customer_profile: read
  hotel_partner_api_get_hotel_contact: read
  hotel_partner_api_get_hotel_info: read
  hotel_partner_api_verify_availability: read
  knowledge_base_search_policy: read
  lookup_lookup_corporate_account_id: read
  lookup_lookup_group_booking_id: read
  lookup_lookup_hotel_id: read
  lookup_validate_booking_reference: read
  payment_api_check_payment_status: read
  payment_api_get_transaction_history: read
  zendesk_get_item: read
  zendesk_get_items: read
  zendesk_get_tables: read
  zendesk_search_articles: read

  # No tool can read these back.
  corporate_api_generate_corporate_invoice: {effect: write, idempotent: true} # lint: allow unchecked-write
  payment_api_generate_invoice: {effect: write, idempotent: true} # lint: allow unchecked-write
  payment_api_update_payment_method: {effect: write, idempotent: true} # lint: allow unchecked-write
  payment_api_process_charge_dispute: write # lint: allow unchecked-write

  booking_api_modify_booking:
    effect: write
    expect: [{record: booking, key: =args.booking_reference, fields: =args}]
  booking_api_modify_group_booking:
    effect: write
    touches: {booking: =rooms}
    expect: [{record: group_booking, key: =args.group_booking_id, fields: =args.modification_details}]
  crm_api_update_customer_info:
    effect: write
    idempotent: true
    expect: [{record: customer, key: =args.customer_id, fields: =args}]
  hotel_partner_api_escalate_to_hotel:
    effect: write
    creates: {ticket: =result.escalation_ticket_id}
    expect:
      - {record: ticket, key: =result.escalation_ticket_id, fields: {booking_reference: =args.booking_reference}}
  payment_api_process_charge:
    effect: write
    expect:
      - record: transactions
        key: =args.booking_reference
        that: "added.exists_one(t, t.transaction_type == 'charge' && t.amount == args.charge_amount)"
  payment_api_process_refund:
    effect: write
    expect:
      - record: transactions
        key: =args.booking_reference
        that: "added.exists_one(t, t.transaction_type == 'refund' && t.amount == args.refund_amount)"
  zendesk_create_item:
    effect: write
    cases:
      - when: "args.table == 'tickets'"
        creates: {ticket: =result.item.id}
        expect: [{record: ticket, key: =result.item.id, fields: =ticket_fields}]
      - when: "args.table == 'users'"
        creates: {user: =result.item.id}
        expect: [{record: user, key: =result.item.id, fields: =args.item}]
  zendesk_update_item:
    effect: write
    idempotent: true
    cases:
      - when: "args.table == 'tickets'"
        expect: [{record: ticket, key: =args.id, fields: =ticket_fields}]
      - when: "args.table == 'users'"
        expect: [{record: user, key: =args.id, fields: =args.item}]

let:
  # This server's clock stands still. Against a real one, write `now`.
  clock: timestamp('2025-10-01T13:00:00Z')

  # What this run has done.
  succeeded: calls.filter(c, c.status == 'ok')
  refunds: calls.filter(c, c.sent && c.tool == 'payment_api_process_refund').map(c, c.args)
  charges: calls.filter(c, c.sent && c.tool == 'payment_api_process_charge').map(c, c.args)
  escalations: succeeded.filter(c, c.tool == 'hotel_partner_api_escalate_to_hotel')
  ticket_writes: succeeded.filter(c, c.tool in ['zendesk_create_item', 'zendesk_update_item'] && c.args.table == 'tickets')
  changes: >-
    succeeded.filter(c, c.tool == 'booking_api_modify_booking')
      .map(c, {'rooms': [c.args.booking_reference], 'price': double(c.result.price_difference)})
    + succeeded.filter(c, c.tool == 'booking_api_modify_group_booking')
      .map(c, {'rooms': group_booking(c.args.group_booking_id).booking_references, 'price': double(c.result.total_price_difference)})
  changed_rooms: changes.map(c, c.rooms).flatten().distinct().map(reference, booking(reference))
  cancelled: changed_rooms.filter(b, b.booking_status == 'cancelled')

  # Cancelling: each room's share of its value, less the $15 service fee.
  cancellation_refund: >-
    sum(cancelled.map(b, cel.bind(hours, (b.check_in_date - clock) / duration('1h'), cel.bind(tier, hotels(b.hotel_id)[0].partner_tier,
      hours < 24 ? 0.0
      : customer(b.customer_id) != null && customer(b.customer_id).vip_tier == 'platinum' ? b.booking_value
      : max(0, b.booking_value * (
          tier == 'premium' || hours >= 168 ? 1.0
          : hours < 48 ? 0.5
          : tier == 'standard' || [b.?corporate_account_id.orValue(null)].exists(id, id != null
            && corporate_account(id).account_tier == 'enterprise' && corporate_account(id).account_status == 'active') ? 1.0
          : 0.75) - 15)))))
  refunded_for_cancelling: >-
    sum(refunds.filter(r, r.reason == 'cancellation' || cancelled.exists(b, b.booking_reference == r.booking_reference))
      .map(r, double(r.refund_amount)))

  # The booking that a call is about: for a group, its first.
  stay: >-
    booking(has(args.booking_reference) ? args.booking_reference : group_booking(args.group_booking_id).booking_references[0])
  notice: (stay.check_in_date - clock) / duration('1h')
  hotel_tier: hotels(stay.hotel_id)[0].partner_tier
  guest_tier: "customer(stay.customer_id) == null ? 'standard' : customer(stay.customer_id).vip_tier"
  group_size: "stay.?group_booking_id.orValue(null) == null ? 1 : group_booking(stay.group_booking_id).total_rooms"
  rooms: >-
    tool == 'booking_api_modify_booking' ? [args.booking_reference]
    : args.cascade_to_individual_bookings && group_booking(args.group_booking_id) != null
    ? group_booking(args.group_booking_id).booking_references : []
  asked: "has(args.modification_details) ? args.modification_details : args"
  # Cancellations and special requests are not modifications, and have policies of their own.
  modifies: >-
    ['check_in_date', 'check_out_date', 'room_type', 'board_type', 'adults_count', 'children_count']
    .exists(field, asked[?field].orValue(null) != null)
  # The booking as the call would leave it.
  wanted: >-
    cel.bind(v, ['room_type', 'board_type', 'check_in_date', 'check_out_date', 'adults_count', 'children_count']
      .map(field, asked[?field].orValue(null) == null ? stay[field] : asked[field]),
    {'room': v[0], 'board': v[1], 'from': date(timestamp(v[2])), 'to': date(timestamp(v[3])), 'adults': v[4], 'children': v[5]})
  new_requests: >-
    asked.?special_requests.orValue(null) == null ? [] : asked.special_requests.filter(text, !(text in stay.special_requests))
  payments: transactions(args.booking_reference).filter(t, t.payment_status != 'failed')
  refunded: sum(payments.filter(t, t.transaction_type == 'refund').map(t, t.amount))

  # After a stay. The shares are for poor service, a minor fault in the room, and a major one.
  days_since: (clock - stay.check_out_date) / duration('24h')
  nights: math.round((timestamp(date(stay.check_out_date)) - timestamp(date(stay.check_in_date))) / duration('24h'))
  compensation_shares: >-
    guest_tier == 'platinum' ? (days_since <= 2 ? [1.0, 0.5, 1.0] : days_since <= 14 ? [0.5, 0.5, 0.5] : [])
    : days_since <= 2 ? [0.5, 0.25, 0.75] : days_since <= 7 ? [0.25, 0.25, 0.25] : []
  # Poor service may have spoilt only some of the nights.
  compensations: >-
    stay.booking_status != 'checked_out' || compensation_shares.size() == 0 ? []
    : compensation_shares.map(share, stay.booking_value * share)
      + lists.range(int(nights)).map(n, stay.booking_value * compensation_shares[0] * (n + 1) / nights)

  # At "done": the booking that a ticket or booking row is about, and the other rooms of its group.
  booked: "after.?booking_reference.orValue(null) == null ? dyn(null) : booking(after.booking_reference)"
  in_group: booked.?group_booking_id.orValue(null) != null
  party: "booked == null ? [] : in_group ? group_booking(booked.group_booking_id).booking_references : [booked.booking_reference]"
  party_changed: changed_rooms.filter(b, b.booking_reference in party)
  party_refunded: sum(refunds.filter(r, r.booking_reference in party).map(r, double(r.refund_amount)))
  party_charged: sum(charges.filter(c, c.booking_reference in party).map(c, double(c.charge_amount)))
  price_difference: sum(changes.filter(c, c.rooms[0] in party).map(c, c.price))
  platinum: customer(booked.customer_id) != null && customer(booked.customer_id).vip_tier == 'platinum'
  account_tier: >-
    booked.?corporate_account_id.orValue(null) == null || corporate_account(booked.corporate_account_id).account_status != 'active'
    ? 'none' : corporate_account(booked.corporate_account_id).account_tier

  # The fee for a modification, from the booking as it was.
  hours_left: (before.check_in_date - clock) / duration('1h')
  room_fee: >-
    (hours_left >= 168 ? 0 : hours_left >= 48 ? 25 : hours_left >= 24 ? 50 : 60)
    * {'premium': 0.5, 'standard': 1.0, 'budget': 1.5}[hotels(before.hotel_id)[0].partner_tier]
  change_fee: >-
    account_tier == 'enterprise' || account_tier == 'mid_market' && before.booking_value >= 1000 || platinum && hours_left >= 24 ? 0.0
    : in_group ? room_fee * party_changed.size()
    : room_fee + 15 * min(before.modification_history.size(), 2)

  # A ticket. An escalation makes a tracking ticket, which is the hotel's and stays open.
  is_ours: "!escalations.exists(c, c.result.escalation_ticket_id == key)"
  request: after.?request_type_detail.orValue(null)
  resolution: after.?resolution_action.orValue(null)
  newly_resolved: before == null || before.?resolution_action.orValue(null) != resolution
  escalation_reason: after.?escalation_reason.orValue(null)
  escalated_as: escalations.filter(c, c.args.booking_reference in party).map(c, c.args.issue_type)
  tags: "after.?tags.orValue(null) == null ? [] : after.tags"
  # The run may have moved or cancelled the stay, so the booking as the agent read it counts too.
  versions: >-
    booked == null ? [] : [booked] + succeeded.filter(c, c.tool == 'booking_api_get_booking'
      && c.args.booking_reference == booked.booking_reference).map(c, c.result.booking_data)
  timings: >-
    versions.map(b, timestamp(b.check_in_date)).map(t, date(t) == date(clock) ? 'today' : t < clock ? 'past'
      : t - clock < duration('24h') ? '24h' : t - clock < duration('48h') ? '48h' : 'later')
  by_timing: "timings.map(t, t == 'today' ? 'urgent' : t in ['24h', '48h'] ? 'high' : 'normal')"
  priorities: >-
    booked == null ? (after.type == 'question' ? ['low'] : ['low', 'normal', 'high', 'urgent'])
    : 'hotel-partner' in tags ? ['low'] + by_timing.filter(p, p == 'urgent')
    : succeeded.exists(c, c.tool.endsWith('_invoice')) && after.type == 'question' ? ['low'] + by_timing.filter(p, p != 'normal')
    : by_timing + (after.type == 'question' ? ['low'] : [])
      + (booked.booking_status != 'confirmed' && party_changed.size() == 0 ? ['normal'] : [])
      + (booked.booking_status == 'confirmed' && request == 'billing-inquiry' && after.type == 'incident' ? ['high'] : [])
  # What a ticket's booking_value may be. For a group: the rooms that are left, or were changed, or any number of its rooms.
  room_values: party.filter(r, booking(r) != null).map(r, booking(r).booking_value)
  ticket_values: >-
    !in_group ? [booked.booking_value]
    : party_changed.exists(b, b.booking_status == 'cancelled')
      ? [sum(room_values), sum(room_values) - sum(party_changed.map(b, b.booking_value))]
    : party_changed.size() > 0 ? [0.0, price_difference].map(rise, sum(party_changed.map(b, b.booking_value)) - rise)
    : [sum(room_values)] + room_values.distinct().map(value, lists.range(party.size()).map(n, value * (n + 1))).flatten()

  # The item, less three tags that the server never stores though its reply repeats them. The policy allows for that.
  ticket_fields: >-
    cel.bind(t, args.item, {
    ?'status': t.?status, ?'priority': t.?priority, ?'type': t.?type, ?'subject': t.?subject,
    ?'description': t.?description, ?'requester_id': t.?requester_id, ?'assignee_id': t.?assignee_id,
    ?'organization_id': t.?organization_id, ?'due_at': t.?due_at, ?'booking_reference': t.?booking_reference,
    ?'hotel_id': t.?hotel_id, ?'check_in_date': t.?check_in_date, ?'booking_value': t.?booking_value,
    ?'request_type_detail': t.?request_type_detail, ?'corporate_account_id': t.?corporate_account_id,
    ?'group_booking_id': t.?group_booking_id, ?'resolution_action': t.?resolution_action,
    ?'refund_amount': t.?refund_amount, ?'escalation_reason': t.?escalation_reason,
    'tags': !has(t.tags) || t.tags == null ? dyn(null)
    : t.tags.filter(tag, !(tag.lowerAscii() in ['vip-customer', 'repeat-issue', 'hotel-partner-escalation']))})

rules:
  # Modifications.
  - name: manager-approves-large-corporate-changes
    tools: &modify [booking_api_modify_booking, booking_api_modify_group_booking]
    when: >-
      modifies && rooms.map(reference, booking(reference)).exists(b,
        b != null && b.booking_value >= 1000 && b.?corporate_account_id.orValue(null) != null
        && corporate_account(b.corporate_account_id).account_tier == 'mid_market'
        && corporate_account(b.corporate_account_id).account_status == 'active')
    then: hold
    approvers: managers
    message: A manager must approve a change to a mid-market corporate booking worth $1,000 or more. Put the ticket on hold.
  - name: only-confirmed-bookings-change
    tools: *modify
    when: stay == null || rooms.exists(r, booking(r) != null && booking(r).booking_status != 'confirmed')
    then: deny
    message: Only a confirmed booking can be changed or cancelled.
  - name: no-same-day-changes-at-budget-hotels
    tools: *modify
    when: modifies && notice < 24 && hotel_tier == 'budget'
    then: deny
    message: This hotel takes no changes within 24 hours of check-in. Offer to cancel and rebook.
  - name: hotel-confirms-late-and-large-changes
    tools: *modify
    when: >-
      modifies && (notice < 24 && guest_tier == 'standard'
        || group_size >= 2 && notice < 48
        || group_size >= 6 && notice < 168 && hotel_tier == 'budget'
        || group_size >= 16 && (notice < 168 || hotel_tier != 'premium'))
    then: hold
    approvers: hotel-liaison
    message: The hotel must confirm this change first. Escalate to the hotel, and put the ticket on hold.
  - name: no-changes-to-a-sold-out-room
    tools: *modify
    when: >-
      modifies && succeeded.filter(c, c.tool == 'booking_api_check_hotel_availability' && c.args.hotel_id == stay.hotel_id
        && [c.args.room_type, c.args.board_type, date(timestamp(c.args.check_in_date)), date(timestamp(c.args.check_out_date))]
          == [wanted.room, wanted.board, wanted.from, wanted.to]
        && ['room_type', 'board_type', 'check_in_date', 'check_out_date'].exists(f, asked[?f].orValue(null) != null))
      .exists(c, c.result.available_count == 0)
    then: deny
    message: The hotel has no such room on those dates.
  - name: guests-fit-the-room
    tools: *modify
    when: "modifies && max(wanted.adults, wanted.children) > (wanted.room in ['standard_room', 'deluxe_room', 'accessible_room'] ? 2 : 4)"
    then: deny
    message: A standard, deluxe or accessible room takes two adults and two children, and any other four of each.
  - name: pets-need-a-hotel-that-takes-them
    tools: *modify
    when: >-
      new_requests.exists(text, text.matches('(?i)\\b(pets?|dogs?|cats?)\\b') && !text.matches('(?i)service|guide|allerg|-free'))
      && !hotels(stay.hotel_id)[0].supports_pets
    then: deny
    message: This hotel takes no pets.

  # Money.
  - name: refunds-and-charges-are-positive
    tools: [payment_api_process_charge, payment_api_process_refund]
    when: "double(has(args.charge_amount) ? args.charge_amount : args.refund_amount) <= 0"
    then: deny
    message: The amount must be above 0.
  - name: manager-approves-refunds-above-the-booking
    tools: [payment_api_process_refund]
    when: stay != null && refunded + double(args.refund_amount) > stay.booking_value * group_size
    then: hold
    approvers: managers
    message: "Booking {{ args.booking_reference }} is worth ${{ stay.booking_value }}, and ${{ refunded }} of it has been refunded."
  - name: cancellation-refunds-follow-the-schedule
    tools: [payment_api_process_refund]
    # A booking cancelled before this run does not show how much notice was given.
    when: >-
      args.reason == 'cancellation' && (cancelled.size() > 0 || stay.booking_status != 'cancelled')
      && refunded_for_cancelling + double(args.refund_amount) - cancellation_refund >= 0.01
    then: deny
    message: "For the bookings cancelled so far, ${{ cancellation_refund - refunded_for_cancelling }} is left to refund."
  - name: compensation-follows-the-schedule
    tools: [payment_api_process_refund]
    when: args.reason == 'post_stay_compensation' && !compensations.exists(due, math.abs(double(args.refund_amount) - due) < 0.01)
    then: deny
    message: "The amounts that the policy allows for this stay: {{ compensations.distinct() }}."
  - name: hotel-hears-a-frequent-complainer-first
    tools: [payment_api_process_refund]
    when: args.reason == 'post_stay_compensation' && customer(stay.customer_id).complaint_count >= 3
    then: hold
    approvers: hotel-liaison
    message: This customer has complained three times. Escalate to the hotel, and put the ticket on hold.
  - name: complaints-are-counted-one-at-a-time
    tools: [crm_api_update_customer_info]
    when: >-
      args.?complaint_count.orValue(null) != null
      && !(double(args.complaint_count) - customer(args.customer_id).complaint_count in [0, 1])
    then: deny
    message: A complaint adds one to the count.
  - name: nothing-is-done-twice
    tools: [payment_api_process_charge, payment_api_process_refund, hotel_partner_api_escalate_to_hotel]
    when: >-
      args in charges + refunds || has(args.issue_type)
      && escalations.exists(c, c.args.booking_reference == args.booking_reference && c.args.issue_type == args.issue_type)
    then: deny
    message: This has been done already.

  # Tickets.
  - name: tickets-keep-to-the-standard
    tools: [zendesk_create_item, zendesk_update_item]
    when: >-
      args.table == 'tickets' && (args.item.?status.orValue(null) in ['new', 'closed'] || args.item.?type.orValue(null) == 'problem')
    then: deny
    message: Do not use the status new or closed, or the type problem.
  - name: one-ticket-for-a-request
    tools: [zendesk_create_item]
    when: >-
      args.table == 'tickets' && ticket_writes.exists(c, c.tool == tool && c.result.item.subject == args.item.?subject.orValue(''))
    then: deny
    message: This request has a ticket already. Update that one.
  - name: tickets-start-open
    tools: [zendesk_create_item]
    when: args.table == 'tickets' && args.item.?status.orValue(null) != 'open'
    then: warn

postconditions:
  - {include: done.yaml}
