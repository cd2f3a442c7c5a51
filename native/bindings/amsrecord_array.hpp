// Views of the containers that simulations use, for amsrecord.hpp. None of them owns its values.
#ifndef AMSRECORD_ARRAY_HPP
#define AMSRECORD_ARRAY_HPP

#include "amsrecord.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace ams {

// The exception that a failed call throws.
class Error : public std::runtime_error {
  public:
    Error(int code, const std::string &message) : std::runtime_error(message), code_(code) {}
    int code() const noexcept { return code_; } // one of AMSRECORD_ERROR_*

  private:
    int code_;
};

namespace detail {

[[noreturn]] inline void refuse(const std::string &message) {
    throw Error(AMSRECORD_ERROR_ARGUMENT, message);
}

// Of two overloads that both compile, the one with the higher priority is chosen.
template <int N> struct Priority : Priority<N - 1> {};
template <> struct Priority<0> {};

// An enum, such as std::byte, counts as the integer that stores it.
template <class T, bool = std::is_enum<T>::value> struct Number {
    using type = T;
};
template <class T> struct Number<T, true> : std::underlying_type<T> {};

template <class Value, class T = typename Number<Value>::type> constexpr int type_of() {
    static_assert(std::is_arithmetic<T>::value, "the values must be reals, integers or bools");
    return int(sizeof(T)) + (std::is_same<T, bool>::value            ? AMSRECORD_BOOL - 1
                             : std::is_unsigned<T>::value            ? AMSRECORD_UINT8 - 1
                             : std::is_integral<T>::value            ? AMSRECORD_INT8 - 1
                             : std::numeric_limits<T>::digits == 64  ? AMSRECORD_FLOAT80 - 16
                             : std::numeric_limits<T>::digits == 106 ? 0 // two doubles: refused
                                                                     : AMSRECORD_FLOAT32 - 4);
}

// The C library refuses a view with too many axes.
inline void add_axis(amsrecord_array &view, std::size_t size, std::ptrdiff_t stride = 0) {
    if (view.ndims < AMSRECORD_MOST_AXES)
        view.shape[view.ndims] = size, view.strides[view.ndims] = stride;
    view.ndims++;
}

// A stride of 0 would mean no gap to the C library.
template <class T, class Size, class Stride>
void add_strided_axis(amsrecord_array &view, const T *, Size size, Stride stride) {
    const std::ptrdiff_t bytes = static_cast<std::ptrdiff_t>(stride) * std::ptrdiff_t(sizeof(T));
    add_axis(view, static_cast<std::size_t>(size), bytes || size < 2 ? bytes : AMSRECORD_REPEAT);
}

// Gives the view its type. Elements that are arrays themselves add their axes.
template <class T> struct Element {
    static void describe(amsrecord_array &view) { view.type = type_of<T>(); }
};
template <class T, std::size_t N> struct Element<T[N]> {
    static void describe(amsrecord_array &view) { add_axis(view, N), Element<T>::describe(view); }
};
template <class T, std::size_t N> struct Element<std::array<T, N>> : Element<T[N]> {};

template <class T> void set_values(amsrecord_array &view, const T *first) {
    view.data = first;
    Element<T>::describe(view);
}

// Eigen's matrices, arrays, maps and blocks.
template <class Matrix>
auto describe(amsrecord_array &view, const Matrix &values, Priority<5>)
    -> decltype(void(values.data()), void(values.rowStride()),
                void(Matrix::IsVectorAtCompileTime)) {
    if (Matrix::IsVectorAtCompileTime) {
        add_strided_axis(view, values.data(), values.size(), values.innerStride());
    } else {
        add_strided_axis(view, values.data(), values.rows(), values.rowStride());
        add_strided_axis(view, values.data(), values.cols(), values.colStride());
    }
    set_values(view, values.data());
}

template <class Span, class T>
void describe_axes(amsrecord_array &view, const Span &span, T first) {
    for (unsigned axis = 0; axis < static_cast<unsigned>(span.rank()); axis++)
        add_strided_axis(view, first, span.extent(axis), span.stride(axis));
    set_values(view, first);
}

// std::mdspan, and then a Kokkos::View in the host's memory.
template <class Span>
auto describe(amsrecord_array &view, const Span &span, Priority<4>)
    -> decltype(void(span.data_handle()), void(span.extent(0)), void(span.stride(0))) {
    describe_axes(view, span, span.data_handle());
}
template <class View>
auto describe(amsrecord_array &view, const View &values, Priority<3>)
    -> decltype(void(values.data()), void(values.rank()), void(values.extent(0)),
                void(values.stride(0)), void(sizeof(typename View::memory_space))) {
    describe_axes(view, values, values.data());
}

template <class T> auto has_strides(const T &t, Priority<4>) -> decltype(void(t.stride(0)), 1L);
template <class T> auto has_strides(const T &t, Priority<3>) -> decltype(void(t.stride()), 1L);
template <class T> auto has_strides(const T &t, Priority<2>) -> decltype(void(t.strides()), 1L);
template <class T> auto has_strides(const T &t, Priority<1>) -> decltype(void(t.innerStride()), 1L);
template <class T> char has_strides(const T &, Priority<0>);

// A contiguous range: a vector, an array, a span.
template <class Range>
auto describe(amsrecord_array &view, const Range &values, Priority<2>)
    -> decltype(void(values.data()), void(values.size())) {
    static_assert(sizeof has_strides(values, Priority<4>()) == 1,
                  "this container has strides: give them, as in ams::Array(first, shape, strides)");
    add_axis(view, static_cast<std::size_t>(values.size()));
    set_values(view, values.data());
}

// A number, or an array of C.
template <class T>
typename std::enable_if<std::is_arithmetic<typename std::remove_all_extents<T>::type>::value>::type
describe(amsrecord_array &view, const T &value, Priority<1>) {
    set_values(view, &value);
}

template <class T>
using Described =
    decltype(describe(std::declval<amsrecord_array &>(), std::declval<const T &>(), Priority<5>()));

// Takes any integer, so that a list in braces needs no casts.
struct Integer {
    template <class T, class = typename std::enable_if<std::is_integral<T>::value>::type>
    Integer(T given) : value(static_cast<std::ptrdiff_t>(given)) {}
    std::ptrdiff_t value;
};

// Gives a view's axes the order that those of `model` have in memory, and joins them if they then
// lie evenly. The two have the same shape.
inline amsrecord_array in_order_of(const amsrecord_array &model, const amsrecord_array &view) {
    if (view.ndims < 2 || view.ndims > AMSRECORD_MOST_AXES || view.components) return view;
    std::ptrdiff_t strides[AMSRECORD_MOST_AXES], next = view.type & 0xFF;
    for (int axis = view.ndims; axis--;) {
        const std::ptrdiff_t given = view.strides[axis];
        strides[axis] = given == AMSRECORD_REPEAT ? 0 : given ? given : next;
        if (strides[axis]) next = strides[axis] * std::ptrdiff_t(view.shape[axis]);
    }
    int order[AMSRECORD_MOST_AXES] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (std::all_of(model.strides, model.strides + view.ndims,
                    [](std::ptrdiff_t s) { return s > 0; }))
        std::stable_sort(order, order + view.ndims,
                         [&](int a, int b) { return model.strides[a] > model.strides[b]; });
    amsrecord_array sorted = view, flat = view;
    bool is_even = true;
    flat.ndims = 1, flat.shape[0] = 1, flat.strides[0] = 0;
    for (int axis = view.ndims; axis--;) {
        const std::size_t size = sorted.shape[axis] = view.shape[order[axis]];
        const std::ptrdiff_t stride = strides[order[axis]];
        sorted.strides[axis] = stride ? stride : AMSRECORD_REPEAT;
        if (flat.shape[0] == 1) flat.strides[0] = stride;
        is_even &=
            size < 2 || (stride && stride == flat.strides[0] * std::ptrdiff_t(flat.shape[0]));
        flat.shape[0] *= size;
    }
    return is_even ? flat : sorted;
}

template <class T>
using IfText = typename std::enable_if<std::is_constructible<std::string, const T &>::value>::type;

} // namespace detail

// Values with the axes (rows..., components..., grid...), as amsrecord_array describes them.
class Array {
  public:
    template <class T, class = detail::Described<T>> Array(const T &values) {
        detail::describe(view_, values, detail::Priority<5>());
    }
    template <class T> Array(const T *first, std::size_t count) : Array(first, {count}) {}

    // Values that lie in C order.
    template <class T> Array(const T *first, std::initializer_list<detail::Integer> shape) {
        for (detail::Integer size : shape)
            detail::add_axis(view_, static_cast<std::size_t>(size.value));
        detail::set_values(view_, first);
    }

    // The strides are in bytes.
    template <class T, std::size_t N>
    Array(const T *first, const detail::Integer (&shape)[N], const detail::Integer (&strides)[N]) {
        for (std::size_t axis = 0; axis < N; axis++)
            detail::add_axis(view_, static_cast<std::size_t>(shape[axis].value),
                             strides[axis].value);
        detail::set_values(view_, first);
    }

    // Says how many axes are those of a vector's or tensor's components, which may be none.
    Array components(int count) const {
        Array copy = *this;
        copy.view_.components = count ? count : AMSRECORD_NO_COMPONENTS;
        return copy;
    }

    const amsrecord_array &view() const { return view_; }

  protected:
    Array() = default;

    amsrecord_array view_ = {};
};

// One column of an append by position.
using Column = Array;

// Optional flags: bools or bytes. std::vector<bool> packs its bits, and so is neither.
class Flags : public Array {
  public:
    Flags() = default;
    Flags(const Array &values) : Array(values), is_given_(true) {
        if (view_.type == AMSRECORD_INT8 || view_.type == AMSRECORD_UINT8)
            view_.type = AMSRECORD_BOOL;
    }
    template <class T> Flags(const T *first, std::size_t count) : Flags(Array(first, count)) {}
    template <class T, class = detail::Described<T>>
    Flags(const T &values) : Flags(Array(values)) {}

    const amsrecord_array *or_null() const { return is_given_ ? &view_ : nullptr; }

  private:
    bool is_given_ = false;
};

} // namespace ams
#endif
