// The interpreter behind the sim device, as interpreter.py and buffers.py call it.

#include "interpreter.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT Interpreter* lt_open(const Setup* setup) { return new Interpreter(*setup); }

EXPORT void lt_close(Interpreter* interpreter) { delete interpreter; }

// Runs these blocks until one stops or the batch reaches a limit, and returns how many ended. Each adds a row to
// `rows`: its steps, whether it skipped iterations, whether it guessed, and the five figures of each buffer's Region.
EXPORT i64 lt_run(Interpreter* interpreter, const BatchLimits* limits, const i64* blocks, i64 count, i64* rows,
                  Incident* incident) {
  interpreter->limits = *limits, interpreter->incident = *incident = {};
  Region *const first = interpreter->regions + interpreter->first_buffer, *const end = interpreter->regions +
                                                                                       interpreter->region_count;
  volatile i64 ended = 0;
  if (_setjmp(interpreter->stopped)) return *incident = interpreter->incident, ended;
  for (i64 steps = 0; ended < count && steps <= limits->batch_steps && interpreter->lines() <= limits->batch_lines;
       ended = ended + 1) {
    for (Region* region = first; region < end; ++region) {
      region->lowest = region->lowest_stored = INT64_MAX, region->highest = region->highest_stored = -1,
      region->stored = 0;
    }
    interpreter->run_block(blocks[ended]);
    interpreter->counters.tallied_blocks += limits->is_fair_sample;
    steps += *rows++ = interpreter->steps;
    *rows++ = interpreter->skipped, *rows++ = interpreter->guessing;
    for (Region* region = first; region < end; ++region, rows += 5) memcpy(rows, &region->lowest, 5 * sizeof(i64));
  }
  return ended;
}

EXPORT void lt_project_counters(Interpreter* interpreter, i64 grid_blocks) { interpreter->counters.project(grid_blocks); }

// Returns how many arrivals there are, and copies them if `out` is not null.
EXPORT i64 lt_arrivals(const Interpreter* interpreter, Arrival* out) {
  for (i64 number = 0; out && number < interpreter->arrivals.count; ++number) {
    Arrival& copy = out[number] = interpreter->arrivals.list[number];
    if (copy.first.origin.cause == kBrokenPromise && !interpreter->promises.is_acted_on(copy.first)) copy.path |= kIgnored;
  }
  return interpreter->arrivals.count;
}

EXPORT void lt_slot_counters(const Interpreter* interpreter, SlotCounter* out) {
  memcpy(out, interpreter->slot_counters.list, sizeof interpreter->slot_counters.list);
}

// Sets a counter in the kernel's memory.
EXPORT void lt_set(Interpreter* interpreter, i64 address, i64 bytes, i64 value) {
  const Region& region = interpreter->regions[u64(address) >> kRegionBits];
  const i64 offset = as_unsigned(address, kRegionBits) - kRegionStart;
  if (region.buffer) region.buffer->write(offset, bytes, &value, false, false);
  else memcpy(interpreter->host_address(region, offset), &value, bytes);
}

EXPORT i64 lt_tallied_blocks(const Interpreter* interpreter) { return interpreter->counters.tallied_blocks; }

EXPORT void lt_end_launch(Buffer* buffer, i64 sampled) { buffer->end_launch(sampled); }

EXPORT void lt_release(Buffer* buffer) {
  free(buffer->lines), free(buffer->slots);
  buffer->lines = nullptr, buffer->slots = nullptr, buffer->line_count = buffer->capacity = 0;
}

// Leaves it with these lines only.
EXPORT void lt_restore(Buffer* buffer, const Line* lines, i64 count) {
  lt_release(buffer);
  for (const Line* line = lines; line < lines + count; ++line) *buffer->add(line->number) = *line;
}

EXPORT void lt_plant(Buffer* buffer, i64 position, const void* value) {
  buffer->write(position << buffer->element_shift, 1 << buffer->element_shift, value, false, false);
}

// The elements at these positions, and the Knowledge of each.
EXPORT void lt_gather(const Buffer* buffer, const i64* positions, i64 count, u8* values, u8* knowledge) {
  Buffer view = *buffer;  // with a `recent` of its own, so that several threads may read
  const int bytes = 1 << view.element_shift;
  for (i64 k = 0; k < count; ++k) knowledge[k] = view.read(positions[k] * bytes, bytes, values + k * bytes, false);
}

// Copies each element that was written whole, and returns how many there are.
EXPORT i64 lt_written_values(const Buffer* buffer, u8* values) {
  const int bytes = 1 << buffer->element_shift;
  i64 count = 0;
  for (const Line* line = buffer->lines; line < buffer->lines + buffer->line_count; ++line) {
    for (int at = 0; at < kLineBytes; at += bytes) {
      const u64 element = Buffer::mask(at, bytes);
      if ((line->written & element) == element) memcpy(values + bytes * count++, line->data + at, bytes);
    }
  }
  return count;
}

// The numbers of the lines that hold known bytes. Returns how many there are.
EXPORT i64 lt_known_lines(const Buffer* buffer, i64* numbers) {
  i64 count = 0;
  for (const Line* line = buffer->lines; line < buffer->lines + buffer->line_count; ++line) {
    if (line->written & ~line->doubtful) numbers[count++] = line->number;
  }
  return count;
}
