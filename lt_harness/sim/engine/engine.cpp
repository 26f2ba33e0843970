// The interpreter behind the sim device, as interpreter.py and buffers.py call it.

#include "blocks.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT Interpreter* lt_open(const Setup* setup) {
  Interpreter& interpreter = *zeroed<Interpreter>(1);
  static_cast<Setup&>(interpreter) = *setup;
  interpreter.thread_count = setup->block[0] * setup->block[1] * setup->block[2];
  const i64 live = setup->waits ? interpreter.thread_count : 1;
  const i64 stride = setup->register_count | 1;  // odd, to spread the threads over the cache's sets
  interpreter.threads = zeroed<Thread>(live);
  Value* registers = static_cast<Value*>(malloc(live * stride * sizeof(Value)));
  interpreter.all_frame_bytes = live * setup->frame_bytes;
  u8* frames = zeroed<u8>(2 * interpreter.all_frame_bytes);  // the marks of undefined.h follow the bytes
  if (!registers) abort();
  for (i64 number = 0; number < live; ++number, registers += stride, frames += setup->frame_bytes) {
    memcpy(registers, setup->registers, setup->register_count * sizeof(Value));
    interpreter.threads[number] = {reinterpret_cast<char*>(registers), frames};
  }
  interpreter.origins = zeroed<Origin>(setup->instructions);
  interpreter.latest_arrival = zeroed<u32>(setup->instructions);
  interpreter.shared = zeroed<u8>(2 * setup->shared_bytes);
  interpreter.cells = zeroed<SharedCell>(setup->shared_bytes >> setup->shared_grain);
  interpreter.stored_tags = zeroed<StoredTag>(kStoredTags);
  interpreter.tallies = zeroed<Tally>(kTallies);
  interpreter.global_cells = zeroed<GlobalCell>(kGlobalCells);
  interpreter.past_blocks = zeroed<PastBlock>(kPastBlocks);
  return &interpreter;
}

EXPORT void lt_close(Interpreter* interpreter) {
  void* const owned[] = {interpreter->threads->registers, interpreter->threads->frame, interpreter->threads, interpreter->origins,
                         interpreter->arrivals, interpreter->latest_arrival, interpreter->shared, interpreter->cells,
                         interpreter->stored_tags, interpreter->tallies, interpreter->global_cells,
                         interpreter->past_blocks, interpreter->copy_queues, interpreter};
  for (void* memory : owned) free(memory);
}

// Runs these blocks until one stops or the batch reaches a limit, and returns how many ended. Each adds a row to
// `rows`: its steps, whether it skipped iterations, whether it guessed, and the five figures of each buffer's Region.
EXPORT i64 lt_run(Interpreter* interpreter, const BatchLimits* limits, const i64* blocks, i64 count, i64* rows, Incident* incident) {
  interpreter->limits = *limits, interpreter->incident = *incident = {};
  Region *const first = interpreter->regions + interpreter->first_buffer, *const end = interpreter->regions + interpreter->region_count;
  volatile i64 ended = 0;
  if (_setjmp(interpreter->stopped)) return *incident = interpreter->incident, ended;
  for (i64 steps = 0; ended < count && steps <= limits->batch_steps && interpreter->lines() <= limits->batch_lines;
       ended = ended + 1) {
    for (Region* region = first; region < end; ++region) {
      region->lowest = region->lowest_stored = INT64_MAX, region->highest = region->highest_stored = -1,
      region->stored = 0;
    }
    interpreter->run_block(blocks[ended]);
    interpreter->tallied_blocks += limits->is_fair_sample;
    steps += *rows++ = interpreter->steps;
    *rows++ = interpreter->skipped, *rows++ = interpreter->guessing;
    for (Region* region = first; region < end; ++region, rows += 5) memcpy(rows, &region->lowest, 5 * sizeof(i64));
  }
  return ended;
}

// Notes an arrival for each counter that the whole grid would take past its limit, going by a fair sample of blocks
// with a margin of four standard errors.
EXPORT void lt_project_counters(Interpreter* interpreter, i64 grid_blocks) {
  const double sampled = interpreter->tallied_blocks;
  for (const Tally* tally = interpreter->tallies; tally < interpreter->tallies + kTallies; ++tally) {
    if (tally->blocks < 4) continue;
    const double mean = tally->sum / sampled, variance = fmax(tally->sum_of_squares / sampled - mean * mean, 0);
    const double least = (fabs(mean) - 4 * sqrt(variance / (sampled - 1))) * grid_blocks;
    const Instruction& add = interpreter->code[tally->site];
    if (least < (add.extra ? 0x1p24 : add.flags & kSigned ? 0x1p31 : mean > 0 ? 0x1p32 : HUGE_VAL)) continue;
    interpreter->record(add, kCounter, 0, 0, i64(fmax(fmin(mean * grid_blocks, 9e18), -9e18)), 0);
    Incident& first = interpreter->arrive(add, kNowhere, make_tag(tally->site, kWrong)).first;
    if (!first.address) first.address = tally->address, first.blocks_tallied = interpreter->tallied_blocks;
  }
}

// Returns how many arrivals there are, and copies them if `out` is not null.
EXPORT i64 lt_arrivals(const Interpreter* interpreter, Arrival* out) {
  if (out) memcpy(out, interpreter->arrivals, interpreter->arrival_count * sizeof(Arrival));
  return interpreter->arrival_count;
}

// Sets a work counter.
EXPORT void lt_set(Interpreter* interpreter, i64 address, i64 bytes, i64 value) {
  const Region& region = interpreter->regions[u64(address) >> kRegionBits];
  const i64 offset = as_unsigned(address, kRegionBits) - kRegionStart;
  if (region.buffer) region.buffer->write(offset, bytes, &value, false, false);
  else memcpy(interpreter->host_address(region, offset), &value, bytes);
}

EXPORT i64 lt_tallied_blocks(const Interpreter* interpreter) { return interpreter->tallied_blocks; }

EXPORT void lt_end_launch(Buffer* buffer, i64 sampled) { buffer->end_launch(sampled); }

EXPORT void lt_release(Buffer* buffer) {
  free(buffer->lines), free(buffer->slots);
  buffer->lines = nullptr, buffer->slots = nullptr, buffer->line_count = buffer->capacity = 0;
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
