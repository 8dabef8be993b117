# The written policy of tau-bench's airline, as far as records can show it. README.md says what they cannot.
version: 1

upstreams:
  airline: {url: "${AIRLINE_URL:-http://127.0.0.1:8001/mcp}"}

records:
  user: {tool: get_user_details, arguments: {user_id: =key}}
  reservation: {tool: get_reservation_details, arguments: {reservation_id: =key}, types: {created_at: timestamp}}
  # No tool reads a flight by its number, so this needs the airline's own schedule.
  flight: {http: "${FLIGHTS_URL:-http://127.0.0.1:8002}/flights/{key}"}

workflows:
  airline:
    tools:
      get_user_details: read
      get_reservation_details: read
      list_all_airports: read
      search_direct_flight: read
      search_onestop_flight: read
      calculate: read
      think: read
      transfer_to_human_agents: write # lint: allow unchecked-write
      book_reservation:
        effect: write
        touches: {user: =args.user_id}
        creates: {reservation: =result.reservation_id}
        expect:
          - record: reservation
            key: =result.reservation_id
            fields: {user_id: =args.user_id, cabin: =args.cabin, passengers: =args.passengers}
      update_reservation_flights:
        effect: write
        # Not the cabin: this server charges for a new one, and never stores it.
        expect:
          - record: reservation
            key: =args.reservation_id
            that: "after.flights.map(f, [f.flight_number, f.date]) == new_legs"
      update_reservation_baggages:
        effect: write
        expect:
          - record: reservation
            key: =args.reservation_id
            fields: {total_baggages: =args.total_baggages, nonfree_baggages: =args.nonfree_baggages}
      update_reservation_passengers:
        effect: write
        idempotent: true
        expect: [{record: reservation, key: =args.reservation_id, fields: {passengers: =args.passengers}}]
      cancel_reservation:
        effect: write
        expect: [{record: reservation, key: =args.reservation_id, fields: {status: cancelled}}]
      send_certificate:
        effect: write
        expect:
          - record: user
            key: =args.user_id
            that: "after.payment_methods.exists(id, !(id in before.payment_methods) && after.payment_methods[id].amount == args.amount)"

    let:
      # The reservation: as stored, or as asked for if it is new.
      trip: "tool == 'book_reservation' ? args : reservation(args.reservation_id)"
      owner: "has(args.user_id) ? args.user_id : trip.user_id"
      customer: user(owner)
      wallet: customer.payment_methods
      paying_with: "(has(args.payment_id) ? [args.payment_id] : args.payment_methods.map(p, p.payment_id))"
      sources: "paying_with.filter(id, id in wallet).map(id, wallet[id].source)"

      old_legs: "trip.flights.map(f, [f.flight_number, f.date])"
      new_legs: "args.flights.map(f, [f.flight_number, f.date])"
      statuses: "trip.flights.map(f, flight(f.flight_number).dates[f.date].status)"
      route_is_new: >-
        (tool == 'book_reservation' || new_legs != old_legs) && args.flights.all(f, flight(f.flight_number) != null)
      # An arrival is written "03:00:00", or "03:00:00+1" for the next day.
      route: >-
        args.flights.map(f, cel.bind(plan, flight(f.flight_number), {
          'from': plan.origin, 'to': plan.destination,
          'kept': tool != 'book_reservation' && [f.flight_number, f.date] in old_legs,
          'leaves': timestamp(f.date + 'T' + plan.scheduled_departure_time_est),
          'lands': timestamp(f.date + 'T' + plan.scheduled_arrival_time_est.substring(0, 8))
            + duration(plan.scheduled_arrival_time_est.endsWith('+1') ? '24h' : '0h')}))

      # A cabin changed in this run, which the server does not store.
      cabin: >-
        ([trip.cabin] + calls.filter(c, c.tool == 'update_reservation_flights' && c.sent
          && c.args.reservation_id == args.?reservation_id.orValue('')).map(c, c.args.cabin)).reverse()[0]
      free_bags: >-
        trip.passengers.size() * {
          'regular': {'basic_economy': 0, 'economy': 1, 'business': 2},
          'silver': {'basic_economy': 1, 'economy': 2, 'business': 3},
          'gold': {'basic_economy': 2, 'economy': 3, 'business': 3}
        }[customer.membership][cabin]
      bags_to_pay: "max(args.total_baggages - free_bags, 0)"
      bags_paid: "tool == 'book_reservation' ? 0 : trip.nonfree_baggages"

      may_be_compensated: >-
        customer.reservations.map(id, reservation(id)).filter(r,
          customer.membership in ['silver', 'gold'] || r.insurance == 'yes' || r.cabin == 'business')
      changed_in_this_run: >-
        calls.filter(c, c.sent && c.tool in ['update_reservation_flights', 'cancel_reservation']).map(c, c.args.reservation_id)
      compensation_due: >-
        may_be_compensated.filter(r, r.flights.exists(f, flight(f.flight_number).dates[f.date].status == 'cancelled'))
          .map(r, 100 * r.passengers.size())
        + may_be_compensated.filter(r, r.reservation_id in changed_in_this_run && r.reservation_id in was_delayed)
          .map(r, 50 * r.passengers.size())
      # A change replaces the delayed flight, so the reservation as the agent first read it counts too.
      was_delayed: >-
        (may_be_compensated + calls.filter(c, c.tool == 'get_reservation_details' && c.sent).map(c, c.result))
          .filter(r, r.flights.exists(f, flight(f.flight_number).dates[f.date].status == 'delayed')).map(r, r.reservation_id)

    rules:
      - name: only-this-customer
        tools:
          [book_reservation, update_reservation_flights, update_reservation_baggages, update_reservation_passengers,
           cancel_reservation, send_certificate]
        when: "has(context.user_id) && owner != context.user_id"
        then: deny
        message: That is not this customer's.

      # Booking
      - name: at-most-five-passengers
        tools: [book_reservation]
        when: "args.passengers.size() > 5 || args.passengers.size() == 0"
        then: deny
        message: A reservation has one to five passengers.
      - name: passengers-have-names-and-birthdays
        tools: [book_reservation, update_reservation_passengers]
        when: "args.passengers.exists(p, ['first_name', 'last_name', 'dob'].exists(k, !(k in p) || p[k] == ''))"
        then: deny
        message: Each passenger needs a first name, a last name and a date of birth.
      - name: payment-mix
        tools: [book_reservation]
        when: >-
          pairs({'certificate': 1, 'credit_card': 1, 'gift_card': 3}).exists(most, sources.filter(s, s == most[0]).size() > most[1])
        then: deny
        message: A reservation takes at most one certificate, one credit card and three gift cards.
      - name: payment-is-in-the-profile
        tools: [book_reservation, update_reservation_flights, update_reservation_baggages]
        when: "paying_with.exists(id, !(id in wallet))"
        then: deny
        message: Every payment method must already be in the customer's profile.
      - name: only-available-flights
        tools: [book_reservation, update_reservation_flights]
        when: >-
          new_legs.exists(leg, (tool == 'book_reservation' || !(leg in old_legs))
            && (flight(leg[0]) == null || flight(leg[0]).dates[?leg[1]].?status.orValue('') != 'available'))
        then: deny
        message: Only a flight whose status on that date is "available" can be booked.
      - name: flights-fit-origin-destination-and-trip-type
        tools: [book_reservation, update_reservation_flights]
        when: >-
          route_is_new && (route.size() == 0
            || route[0].from != trip.origin
            || !route.exists(leg, leg.to == trip.destination)
            || route[route.size() - 1].to != (trip.flight_type == 'round_trip' ? trip.origin : trip.destination))
        then: deny
        message: "The flights must make a {{ trip.flight_type }} trip from {{ trip.origin }} to {{ trip.destination }}."
      - name: flights-connect
        tools: [book_reservation, update_reservation_flights]
        when: >-
          route_is_new && pairs(route).exists(p, !(p[0].kept && p[1].kept) && (p[1].from != p[0].to || p[1].leaves < p[0].lands))
        then: deny
        message: Each flight must leave from where the one before it lands, and no earlier.
      - name: bags-past-the-allowance-are-paid-for
        tools: [book_reservation, update_reservation_baggages]
        when: "args.nonfree_baggages < bags_to_pay || args.nonfree_baggages > max(bags_to_pay, bags_paid)"
        then: deny
        message: "{{ free_bags }} bags are free here, so nonfree_baggages must be {{ bags_to_pay }}."

      # Changing
      - name: basic-economy-flights-stay
        tools: [update_reservation_flights]
        when: "cabin == 'basic_economy' && new_legs != old_legs"
        then: deny
        message: The flights of a basic economy reservation cannot be changed; only its cabin can.
      - name: changes-are-paid-by-card
        tools: [update_reservation_flights]
        when: "'certificate' in sources"
        then: deny
        message: A change of flights is paid, or refunded, with one gift card or credit card.
      - name: bags-are-not-removed
        tools: [update_reservation_baggages]
        when: "args.total_baggages < trip.total_baggages"
        then: deny
        message: "Checked bags can be added but not removed; there are {{ trip.total_baggages }}."
      - name: same-number-of-passengers
        tools: [update_reservation_passengers]
        when: "args.passengers.size() != trip.passengers.size()"
        then: deny
        message: The number of passengers cannot be changed, not even by a human agent.

      # Cancelling
      - name: flown-trips-are-not-cancelled
        tools: [cancel_reservation]
        when: "statuses.exists(status, status in ['flying', 'landed'])"
        then: deny
        message: Part of this trip has been flown. Transfer the customer to a human agent.
      - name: cancelling-needs-grounds
        tools: [cancel_reservation]
        when: >-
          !(now - trip.created_at <= duration('24h') || 'cancelled' in statuses || cabin == 'business' || trip.insurance == 'yes')
        then: deny
        message: >-
          After 24 hours, an economy or basic economy trip can be cancelled only if it is insured, or the airline has
          cancelled a flight.

      # Compensation
      - name: certificates-follow-the-scale
        tools: [send_certificate]
        when: "!(args.amount in compensation_due)"
        then: deny
        message: >-
          Certificates are for silver and gold members, insured trips and business class: $100 a passenger for a cancelled
          flight, or $50 for a delayed one, after that reservation has been changed or cancelled.
