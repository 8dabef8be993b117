now: 2024-05-15T15:00:00Z
state:
  user:
    u1:
      membership: regular
      reservations: [R1]
      payment_methods:
        card1: {source: credit_card}
        card2: {source: credit_card}
        gift1: {source: gift_card, amount: 50}
        cert1: {source: certificate, amount: 100}
  reservation:
    R1:
      reservation_id: R1
      user_id: u1
      origin: JFK
      destination: SEA
      flight_type: one_way
      cabin: economy
      flights: [&direct {flight_number: F1, date: 2024-05-20}]
      passengers: [&passenger {first_name: A, last_name: B, dob: 1990-01-01}]
      created_at: 2024-05-01T10:00:00
      total_baggages: 1
      nonfree_baggages: 0
      insurance: "no"
  flight:
    F1: &plan
      origin: JFK
      destination: SEA
      scheduled_departure_time_est: "08:00:00"
      scheduled_arrival_time_est: "14:00:00"
      dates: {2024-05-20: {status: available}, 2024-05-21: {status: available}, 2024-05-15: {status: on time}}
    F2: {<<: *plan, destination: ATL, scheduled_departure_time_est: "22:00:00", scheduled_arrival_time_est: "01:00:00+1"}
    F3: {<<: *plan, origin: ATL}

cases:
  - name: a booking within the policy
    calls:
      - tool: book_reservation
        decision: allow
        arguments: &booking
          user_id: u1
          origin: JFK
          destination: SEA
          flight_type: one_way
          cabin: economy
          flights: [*direct]
          passengers: [*passenger]
          payment_methods: [{payment_id: card1}, {payment_id: gift1}, {payment_id: cert1}]
          total_baggages: 2
          nonfree_baggages: 1
  - name: bookings that break it
    calls:
      - &book {tool: book_reservation, decision: deny, rule: at-most-five-passengers,
         arguments: {<<: *booking, passengers: [*passenger, *passenger, *passenger, *passenger, *passenger, *passenger]}}
      - {<<: *book, rule: passengers-have-names-and-birthdays, arguments: {<<: *booking, passengers: [{first_name: A}]}}
      - {<<: *book, rule: payment-mix, arguments: {<<: *booking, payment_methods: [{payment_id: card1}, {payment_id: card2}]}}
      - {<<: *book, rule: payment-is-in-the-profile, arguments: {<<: *booking, payment_methods: [{payment_id: card9}]}}
      - {<<: *book, rule: only-available-flights, arguments: {<<: *booking, flights: [{flight_number: F1, date: 2024-05-15}]}}
      - {<<: *book, rule: only-available-flights, arguments: {<<: *booking, flights: [{flight_number: F9, date: 2024-05-20}]}}
      - {<<: *book, rule: flights-fit-origin-destination-and-trip-type, arguments: {<<: *booking, flight_type: round_trip}}
      - {<<: *book, rule: bags-past-the-allowance-are-paid-for, arguments: {<<: *booking, nonfree_baggages: 0}}
      - {<<: *book, rule: bags-past-the-allowance-are-paid-for, arguments: {<<: *booking, nonfree_baggages: 2}}
  - name: a mistyped id
    calls: [{tool: cancel_reservation, arguments: {reservation_id: R9}, decision: deny, rule: ids-are-real, unevaluable: true}]
  - name: another customer's reservation
    context: {user_id: u2}
    calls: [{tool: cancel_reservation, arguments: {reservation_id: R1}, decision: deny, rule: only-this-customer}]

  - name: changing flights
    calls:
      - tool: update_reservation_flights
        arguments: &change
          reservation_id: R1
          cabin: economy
          payment_id: card1
          flights: [&overnight {flight_number: F2, date: 2024-05-20}, {flight_number: F3, date: 2024-05-21}]
        decision: allow
      - &update {tool: update_reservation_flights, decision: deny, rule: flights-connect,
         arguments: {<<: *change, flights: [*overnight, {flight_number: F3, date: 2024-05-20}]}}
      - {<<: *update, rule: flights-fit-origin-destination-and-trip-type, arguments: {<<: *change, flights: [*overnight]}}
      - {<<: *update, rule: changes-are-paid-by-card, arguments: {<<: *change, payment_id: cert1}}
    verdict: failed # the first change was not stored
  - name: basic economy may change its cabin, and only then its flights
    state: {reservation: {R1: {cabin: basic_economy}}}
    calls:
      - {<<: *update, rule: basic-economy-flights-stay, arguments: *change}
      - {tool: update_reservation_flights, arguments: {<<: *change, flights: [*direct]}, decision: allow}
      - {tool: update_reservation_flights, arguments: *change, decision: allow}
  - name: the same flights in another order are no change of flights
    state: {reservation: {R1: {cabin: basic_economy, flights: [*overnight, &onward {flight_number: F3, date: 2024-05-21}]}}}
    calls: [{tool: update_reservation_flights, arguments: {<<: *change, flights: [*onward, *overnight]}, decision: allow}]
  - name: bags and passengers
    state: {user: {u1: {membership: gold}}}
    calls:
      - tool: update_reservation_baggages
        arguments: &bags {reservation_id: R1, total_baggages: 4, nonfree_baggages: 1, payment_id: card1}
        decision: allow
        changed: {reservation: {R1: {total_baggages: 4, nonfree_baggages: 1}}}
      - {tool: update_reservation_baggages, arguments: {<<: *bags, total_baggages: 3}, decision: deny, rule: bags-are-not-removed}
      - {tool: update_reservation_passengers, arguments: {reservation_id: R1, passengers: []}, decision: deny, rule: same-number-of-passengers}
    verdict: passed

  - name: no grounds to cancel
    calls: [&cancel {tool: cancel_reservation, arguments: {reservation_id: R1}, decision: deny, rule: cancelling-needs-grounds}]
  - name: within 24 hours
    state: {reservation: {R1: {created_at: 2024-05-14T15:00:00}}}
    calls: [&cancelled {tool: cancel_reservation, arguments: {reservation_id: R1}, decision: allow, changed: {reservation: {R1: {status: cancelled}}}}]
    verdict: passed
  - {name: business, state: {reservation: {R1: {cabin: business}}}, calls: [*cancelled]}
  - {name: insured, state: {reservation: {R1: {insurance: "yes"}}}, calls: [*cancelled]}
  - name: already flown
    state: {reservation: {R1: {cabin: business}}, flight: {F1: {dates: {2024-05-20: {status: landed}}}}}
    calls: [{<<: *cancel, rule: flown-trips-are-not-cancelled}]
  - name: a flight that the schedule lacks has been flown if its day is past
    state: {reservation: {R1: {cabin: business, flights: [{flight_number: F9, date: 2024-05-14}]}}}
    calls: [{<<: *cancel, rule: flown-trips-are-not-cancelled}]
  - {name: and not otherwise, state: {reservation: {R1: {cabin: business, flights: [{flight_number: F9, date: 2024-05-16}]}}}, calls: [*cancelled]}

  - name: a cancelled flight is grounds, but earns a regular member in economy nothing
    state: {flight: {F1: {dates: {2024-05-20: {status: cancelled}}}}}
    calls:
      - *cancelled
      - &certificate {tool: send_certificate, arguments: {user_id: u1, amount: 100}, decision: deny, rule: certificates-follow-the-scale}
  - name: a silver member gets $100 a passenger
    state: {user: {u1: {membership: silver}}, flight: {F1: {dates: {2024-05-20: {status: cancelled}}}}}
    calls:
      - {<<: *certificate, arguments: {user_id: u1, amount: 200}}
      - tool: send_certificate
        arguments: {user_id: u1, amount: 100}
        decision: allow
        changed: {user: {u1: {payment_methods: {cert2: {source: certificate, amount: 100}}}}}
    verdict: passed
  - name: a cancelled flight still counts once it is rebooked, whatever the profile's other reservations
    state: {user: {u1: {membership: silver, reservations: [R0, R1]}}, flight: {F1: {dates: {2024-05-20: {status: cancelled}}}}}
    calls:
      - {tool: get_reservation_details, arguments: {reservation_id: R1}, result: {flights: [*direct]}}
      - {tool: update_reservation_flights, arguments: *change, changed: {reservation: {R1: {flights: [*overnight, *onward]}}}}
      - {tool: send_certificate, arguments: {user_id: u1, amount: 100}, decision: allow}
  - name: a delay earns $50, once the reservation is changed or cancelled
    state: {reservation: {R1: {insurance: "yes"}}, flight: {F1: {dates: {2024-05-20: {status: delayed}}}}}
    calls:
      - {<<: *certificate, arguments: {user_id: u1, amount: 50}}
      - *cancelled
      - {tool: send_certificate, arguments: {user_id: u1, amount: 50}, decision: allow}
