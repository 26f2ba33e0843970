// Counters that atomics add to: those that overflow, and those that the whole grid would take past their limit.
#pragma once

#include "float_formats.h"
#include "sites.h"

constexpr u64 kTallies = 1 << 12;

// What the blocks of a fair sample have added at one address.
struct Tally {
  i64 address, site, block_serial, blocks;
  double this_block, sum, sum_of_squares;
};

struct Counters {
  Machine& machine;
  Arrivals& arrivals;
  Integers& integers;
  Sites& sites;
  const Owned<Tally> tallies{kTallies};
  i64 tallied_blocks = 0;

  // The sum of a 32-bit atomicAdd, at an address that held `bits`. With `extra`, those are a float, to which it adds 1.
  SLOW Value add(const Instruction& in, i64 address, const Value& before, Value amount) {
    const i64 bits = before.bits;
    if (undefined_tag(before, amount)) return spoiled(as_signed(bits + amount.bits, 32), before, amount);
    const Thread& self = *machine.thread;
    const bool is_signed = in.flags & kSigned, is_float = in.extra;
    amount = is_float ? Value{1} : is_signed ? integers.read_as_signed(in, amount) : amount;
    const i64 old = is_float ? i64(fmin(fmax(f32(bits), 0), 0x1p62)) : is_signed ? bits : as_unsigned(bits, 32);
    const bool is_global = machine.regions[u64(address) >> kRegionBits].space == kGlobal;
    const i64 single = is_off(amount) ? amount.bits : true_value(amount, 32, false);
    const double added = double(single) * self.weight;
    // A block's own histogram takes the counts of skipped iterations too, since it is what the block will pass on.
    const bool is_scaled =
        !is_global && !(in.flags & kMakesIndex) && added > 0 && old + added < (is_float ? 0x1p23 : 0x1p30);
    const i64 sum = old + (is_scaled ? i64(added) : single);
    const i64 result =
        is_float ? bits_of(f32(bits) + (sum - old)) : as_signed(sum, 32);
    if (is_off(amount)) {
      arrivals.arrive(in, kAtOutput, amount.tag, 32);
      if (!is_reduced(amount)) machine.code[machine.site(in)].flags |= kAddsMixedBits;
    }
    if (state_of(amount.tag) == kBitSet) return {result};
    if (sites.has(in)) sites.note(in, sum);
    if (is_float ? sum > 1 << 24 : is_signed ? sum != result : sum >> 32 > 0) {
      integers.record(in, kCounter, old, single, sum, result);
      Incident& first = arrivals.arrive(in, kAtOutput, make_tag(machine.site(in), kWrong), 32).first;
      if (!first.address) first.address = address;
      return {result};
    }
    Tally& tally = tallies[mix(address, 0) % kTallies];
    if (!machine.limits.is_fair_sample || !is_global) return {result};
    if (!tally.address || (tally.blocks == 1 && tally.block_serial + 64 < machine.block_serial))
      tally = {address, machine.site(in)};
    if (tally.address != address) return {result};
    if (tally.block_serial != machine.block_serial)
      tally.block_serial = machine.block_serial, tally.this_block = 0, ++tally.blocks;
    tally.sum_of_squares += added * (2 * tally.this_block + added);
    tally.this_block += added, tally.sum += added;
    return {result};
  }

  // Notes an arrival for each counter that the whole grid would take past its limit, going by a fair sample of blocks
  // with a margin of four standard errors.
  void project(i64 grid_blocks) {
    const double sampled = tallied_blocks;
    for (const Tally* tally = tallies; tally < tallies + kTallies; ++tally) {
      if (tally->blocks < 4) continue;
      const double mean = tally->sum / sampled, variance = fmax(tally->sum_of_squares / sampled - mean * mean, 0);
      const double least = (fabs(mean) - 4 * sqrt(variance / (sampled - 1))) * grid_blocks;
      const Instruction& add = machine.code[tally->site];
      if (sites.has(add)) sites.note(add, i64(fmax(fmin(least, 9e18), 0)));
      if (least < (add.extra ? 0x1p24 : add.flags & kSigned ? 0x1p31 : mean > 0 ? 0x1p32 : HUGE_VAL)) continue;
      integers.record(add, kCounter, 0, 0, i64(fmax(fmin(mean * grid_blocks, 9e18), -9e18)), 0);
      Incident& first = arrivals.arrive(add, kNowhere, make_tag(tally->site, kWrong)).first;
      if (!first.address) first.address = tally->address, first.blocks_tallied = tallied_blocks;
    }
  }
};
