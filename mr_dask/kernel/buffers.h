// Bytes to write to and to read from: the only raw memory in the kernel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the kernel assumes little-endian words");

namespace mr_dask {

// For the few bytes of a typical key or value, a call to memcpy costs more than the copy.
// Up to 16 are covered by a fixed number of pieces, which may overlap.
inline void copy_bytes(uint8_t* to, const uint8_t* from, size_t count) {
  if (count > 16) {
    std::memcpy(to, from, count);
  } else if (count >= 4) {
    size_t last = count - 4, step = count / 8 * 4;
    for (size_t at : {size_t(0), step, last - step, last}) std::memcpy(to + at, from + at, 4);
  } else if (count) {
    for (size_t at : {size_t(0), count / 2, count - 1}) to[at] = from[at];
  }
}

// For 4 to 16 bytes, which are covered as in copy_bytes. It is false for any other count.
inline bool is_short_ascii(const uint8_t* text, size_t count) {
  if (count < 4 || count > 16) return false;
  size_t last = count - 4, step = count / 8 * 4;
  uint32_t bits = 0, piece;
  for (size_t at : {size_t(0), step, last - step, last}) {
    std::memcpy(&piece, text + at, 4);
    bits |= piece;
  }
  return !(bits & 0x80808080);
}

// A record of more bytes than this is worth the system calls that keep it from being held twice.
constexpr size_t LARGE = 8 << 20;

// Gives back the whole pages among these bytes, which nobody may read again.
inline void discard([[maybe_unused]] const uint8_t* start, [[maybe_unused]] size_t size) {
#ifdef __linux__
  uintptr_t page = sysconf(_SC_PAGESIZE);
  uintptr_t from = (uintptr_t(start) + page - 1) & -page, to = (uintptr_t(start) + size) & -page;
  if (from < to) madvise(reinterpret_cast<void*>(from), to - from, MADV_DONTNEED);
#endif
}

__attribute__((noinline, cold)) inline void move_large(uint8_t* to, const uint8_t* from, size_t count) {
  for (size_t at = 0, step; at < count; at += step) {
    step = std::min(count - at, LARGE / 4);
    std::memcpy(to + at, from + at, step);
    discard(from + at, step);
  }
}

// As copy_bytes, for a source that nobody reads again. A large one is discarded as it is copied.
inline void move_bytes(uint8_t* to, const uint8_t* from, size_t count) {
  if (count <= LARGE) copy_bytes(to, from, count);
  else move_large(to, from, count);
}

// A growing run of bytes. Unlike a vector it leaves new bytes untouched, so reserving a whole
// budget costs nothing until it is used. SLACK bytes past the end can always be loaded.
class Buffer {
 public:
  static constexpr size_t SLACK = 16;

  uint8_t* data() const { return bytes_.get(); }
  size_t size() const { return size_; }
  void truncate(size_t size) { size_ = size; }
  void swap(Buffer& other) { std::swap(*this, other); }
  void release() { *this = Buffer(); }

  // Growing past this throws, which Cython turns into an OverflowError. Only growth checks it, so
  // it costs nothing for each record.
  void set_ceiling(size_t ceiling) { ceiling_ = ceiling; }
  bool hit_ceiling() const { return hit_ceiling_; }

  __attribute__((noinline)) void reserve(size_t capacity) {
    if (bytes_ && capacity <= capacity_) return;
    std::unique_ptr<uint8_t[]> larger(new uint8_t[capacity + SLACK]);
    prefer_huge_pages(larger.get(), capacity);
    if (size_) move_bytes(larger.get(), data(), size_);
    bytes_ = std::move(larger);
    capacity_ = capacity;
  }

  uint8_t* extend(size_t count) {
    if (size_ + count >= capacity_) grow(size_ + count);
    size_ += count;
    return data() + size_ - count;
  }

  void push(uint8_t byte) { *extend(1) = byte; }
  void append(const void* from, size_t count) {
    if (count) copy_bytes(extend(count), static_cast<const uint8_t*>(from), count);
  }
  void append_moving(const void* from, size_t count) {
    if (count) move_bytes(extend(count), static_cast<const uint8_t*>(from), count);
  }
  void push_varint(uint64_t number) {
    for (; number > 0x7f; number >>= 7) push(number | 0x80);
    push(number);
  }
  void push_big_endian(uint64_t number, int width) {
    number = __builtin_bswap64(number << (32 - 4 * width) << (32 - 4 * width));
    std::memcpy(extend(width), &number, 8);  // The excess falls in the slack.
  }

 private:
  __attribute__((noinline)) void grow(size_t size) {
    if ((hit_ceiling_ = size > ceiling_)) throw std::overflow_error("a buffer hit its ceiling");
    reserve(std::max(size + 64, std::min(2 * capacity_, ceiling_)));
  }

  // Random access to tens of megabytes is bound by page-table walks. The first megabytes keep
  // small pages, since clearing a huge one would double the cost of a tiny task.
  static void prefer_huge_pages([[maybe_unused]] uint8_t* start, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
    constexpr uintptr_t HUGE_PAGE = 2 << 20;
    uintptr_t from = (uintptr_t(start) + HUGE_PAGE + HUGE_PAGE / 8) & -HUGE_PAGE;
    uintptr_t to = (uintptr_t(start) + size) & -HUGE_PAGE;
    if (from < to) madvise(reinterpret_cast<void*>(from), to - from, MADV_HUGEPAGE);
#endif
  }

  std::unique_ptr<uint8_t[]> bytes_;
  size_t size_ = 0, capacity_ = 0, ceiling_ = SIZE_MAX;
  bool hit_ceiling_ = false;
};

// Bytes that someone else owns, consumed from the front. Every read is bounds-checked; Cython
// turns the exception into a ValueError.
struct Span {
  const uint8_t* data;
  size_t size;

  Span take(size_t count) {
    if (count > size) throw std::domain_error("encoded data ends too soon");
    data += count;
    size -= count;
    return {data - count, count};
  }
  uint8_t take_byte() { return *take(1).data; }
  uint64_t take_varint() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      uint8_t byte = take_byte();
      number |= uint64_t(byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
    throw std::domain_error("an encoded number is too long");
  }
  Span take_sized() { return take(take_varint()); }
};

inline Span span(const void* data, size_t size) { return {static_cast<const uint8_t*>(data), size}; }

inline int compare(Span a, Span b) {
  size_t shared = std::min(a.size, b.size);
  int order = shared ? std::memcmp(a.data, b.data, shared) : 0;
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

// The first min(count, 8) bytes, without a branch on the count. `from` must lie in a Buffer.
inline uint64_t load_word(const uint8_t* from, size_t count) {
  uint64_t word;
  std::memcpy(&word, from, 8);
  unsigned half = 4 * std::min<size_t>(count, 8);
  return word & ((uint64_t(1) << half << half) - 1);
}

// A number that sorts as the key does: seven bytes of it, then how many it has, up to eight.
// Equal prefixes mean equal keys unless the low byte is 8.
inline uint64_t sort_prefix(const uint8_t* key, size_t size) {
  uint64_t word = 0;
  if (size >= 8) {
    std::memcpy(&word, key, 8);
    return (__builtin_bswap64(word) & ~uint64_t(0xff)) | 8;
  }
  for (size_t at = 0; at < size; ++at) word |= uint64_t(key[at]) << (56 - 8 * at);
  return word | size;
}

inline uint64_t mix(uint64_t a, uint64_t b) {
  __uint128_t product = __uint128_t(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xc2b2ae3d27d4eb4f);
  return uint64_t(product) ^ uint64_t(product >> 64);
}

// For tables in memory only, so free to change. Here and in same_key, keys lie in Buffers.
inline uint32_t table_hash(const uint8_t* key, size_t size) {
  uint64_t hash = size;
  for (; size > 16; key += 16, size -= 16) hash += mix(load_word(key, 8), load_word(key + 8, 8) + hash);
  size_t second = size - std::min<size_t>(size, 8);
  return mix(mix(load_word(key, size), load_word(key + 8, second)), hash);
}

inline bool same_key(const uint8_t* a, const uint8_t* b, size_t size) {
  if (size > 16) return std::memcmp(a, b, size) == 0;
  size_t second = size - std::min<size_t>(size, 8);
  return !((load_word(a, size) ^ load_word(b, size)) |
           (load_word(a + 8, second) ^ load_word(b + 8, second)));
}

}  // namespace mr_dask
