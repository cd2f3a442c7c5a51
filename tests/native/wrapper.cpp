// The C++ class. Row r holds r, r + 1/16 and -r.
#include "amsrecord.hpp"

#include <array>
#include <iostream>
#include <type_traits>

static_assert(!std::is_copy_constructible<ams::Recorder>::value, "it owns its handle");
static_assert(std::is_nothrow_move_constructible<ams::Recorder>::value, "so vectors can hold it");
static_assert(ams::Fsync(true) == AMSRECORD_FSYNC_ALWAYS && ams::Fsync(1), "as with a bool");
static_assert(ams::Fsync(false) == AMSRECORD_FSYNC_NEVER && ams::Fsync(0) == false, "likewise");

template <class Call> static void refused(Call call) {
    try {
        call();
        std::cout << "accepted\n";
    } catch (const ams::Error &error) {
        std::cout << error.code() << ' ' << error.what() << '\n';
    }
}

// A restart whose only append is refused by the class itself, and which is then destroyed.
static int refused_restart(const char *folder) {
    ams::Options options;
    options.inputs = 2, options.outputs = 1, options.restart_step = 0;
    const std::vector<double> x = {0, 1};
    refused([&] { ams::Recorder(folder, "gas", 0, options).append(0, {x}, {x}); });
    return 0;
}

int main(int count, char **arguments) {
    if (count > 2) return refused_restart(arguments[1]);
    ams::Options options;
    options.input_names = {"density", "energy"};
    options.outputs = 1;
    options.output_units = {"Pa"};
    options.predicate = true;
    if (options.fsync != AMSRECORD_FSYNC_AUTO) return 1;
    ams::Recorder first(arguments[1], "gas", 0, options);
    const std::vector<double> x = {0, 1, 99}, two = {0, 0};
    const std::array<double, 3> y = {{0.0625, 1.0625, 99}};
    const double z[] = {0, -1, 99};
    const bool flags[] = {true, false, true};
    enum class Use : unsigned char { skip, take };
    const std::vector<Use> keep = {Use::take, Use::take, Use::skip};
    first.append(0, {x, y}, {z}, flags, keep);

    std::vector<ams::Recorder> moved;
    moved.push_back(std::move(first));
    ams::Recorder &rec = moved.front();
    const std::vector<float> a = {2}, b = {2.0625}, c = {-2};
    rec.append(1, {a, b}, {ams::Column(c.data(), 1)}, ams::Flags(flags + 1, 1));
    refused([&] { first.flush(); });
    refused([&] { rec.append(2, {x, two}, {z}, flags); });
    refused([&] { rec.append(2, {x}, {z}, flags); });
    refused([&] { rec.append(2, {two, two}, {two}, flags); });
    refused([&] { rec.append(2, {x, y}, {c}, flags); });
    refused([&] { rec.append(0, {x, y}, {z}, flags); });
    refused([&] { ams::Recorder second(arguments[1], "gas", 0, options); });
    options.input_units = {"kg"};
    refused([&] { ams::Recorder other(arguments[1], "gas", 1, options); });
    std::cout << rec.rows() << ' ' << rec.committed_rows() << ' ' << rec.last_step() << '\n';

    options.input_units = {}, options.flush_interval = 0;
    for (ams::Fsync policy : std::vector<ams::Fsync>{AMSRECORD_FSYNC_AUTO, true, false}) {
        options.fsync = policy, options.restart_step = 0;
        ams::Recorder own(std::string(arguments[1]) + "_policies", "gas", 0, options);
        own.append(0, {x, y}, {z}, flags);
        std::cout << own.synced_rows() << ' ';
        own.flush();
        std::cout << own.synced_rows() << '\n';
    }
} // The destructor commits.
