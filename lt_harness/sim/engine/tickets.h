// The work counter of a persistent kernel. A block would go on drawing from it until it had done the work of the whole
// grid, so it is stopped, and tickets.py takes over.
#pragma once

#include "machine.h"

struct Tickets {
  struct Drawn {
    i64 block_serial, count, latest;
  };

  Machine& machine;
  const Owned<Drawn> by_thread{u64(machine.thread_count)};

  SLOW void draw(const Instruction& in, i64 address, i64 bytes, i64 ticket) {
    Drawn& drawn = by_thread[machine.thread_number];
    if (drawn.block_serial != machine.block_serial) drawn.block_serial = machine.block_serial, drawn.count = 0;
    const BatchLimits& limits = machine.limits;
    const bool has_run_long = machine.steps >= limits.ticket_steps || machine.lines() > limits.lines / 2;
    if (++drawn.count > limits.tickets && has_run_long && ticket != drawn.latest) {
      Incident& incident = machine.incident;
      incident.address = address, incident.bytes = bytes;
      incident.ticket = ticket, incident.ticket_step = ticket - drawn.latest;
      machine.stop(kOutOfTickets, in);
    }
    drawn.latest = ticket;
  }
};
