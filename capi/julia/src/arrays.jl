# Stored arrays as Julia's. An element has the same indices in both, although the last index of a
# stored array changes fastest and the first of Julia's does.

"""
A time or a duration that `Dates` has no exact type for, as a `count` of units.

`name` is its stored type, such as `Symbol("M8[ns]")` for nanoseconds since 1970. `DateTime` rounds
a time in seconds or finer units down to the millisecond.
"""
struct Ticks{name}
    count::Int64
end

const ORIGIN = DateTime(1970)
const NOT_A_TIME = typemin(Int64)
const UNITS = Dict(
    "Y" => Year, "M" => Month, "W" => Week, "D" => Day, "h" => Hour, "m" => Minute, "s" => Second,
    "ms" => Millisecond, "us" => Microsecond, "ns" => Nanosecond,
)
const TYPES = Dict{String,DataType}(
    "b1" => Bool, "i1" => Int8, "i2" => Int16, "i4" => Int32, "i8" => Int64,
    "u1" => UInt8, "u2" => UInt16, "u4" => UInt32, "u8" => UInt64,
    "f2" => Float16, "f4" => Float32, "f8" => Float64, "c8" => ComplexF32, "c16" => ComplexF64,
    "M8[D]" => Date, "M8[ms]" => DateTime, ("m8[$unit]" => type for (unit, type) in UNITS)...,
)
const DTYPES = Dict(type => name for (name, type) in TYPES)

const Temporal = Union{Date,DateTime,Period,Ticks}

function Dates.DateTime(time::Ticks{name}) where {name}
    startswith(String(name), "M8") || throw(ArgumentError("$name is a duration, not a time"))
    ORIGIN + floor(UNITS[String(name)[4:end-1]](time.count), Millisecond)
end

from_count(::Type{Date}, count::Int64) = Date(ORIGIN) + Day(count)
from_count(::Type{DateTime}, count::Int64) = ORIGIN + Millisecond(count)
from_count(type::Type, count::Int64) = type(count)

to_count(time::Union{Date,DateTime})::Int64 = Dates.value(time - oftype(time, ORIGIN))
to_count(period::Period)::Int64 = Dates.value(period)
to_count(ticks::Ticks)::Int64 = ticks.count
to_count(::Missing)::Int64 = NOT_A_TIME

function decode_elements(dtype::String, data::Vector{UInt8})::Vector
    if dtype[1] in "SU"
        units = dtype[1] == 'S' ? data : Char.(reinterpret(UInt32, data))
        padded = Iterators.partition(units, parse(Int, dtype[2:end]))
        return String[rstrip(String(collect(text)), '\0') for text in padded]
    end
    type = get(TYPES, dtype, Ticks{Symbol(dtype)})
    type <: Temporal || return collect(reinterpret(type, data))
    counts = reinterpret(Int64, data)
    isempty(counts) ? type[] : [n == NOT_A_TIME ? missing : from_count(type, n) for n in counts]
end

"The array of this `shape`, or its one element if it has no dimensions."
function decode_array(dtype::String, shape::Vector{Int}, data::Vector{UInt8})
    elements = decode_elements(dtype, data)
    isempty(shape) && return only(elements)
    length(shape) == 1 && return elements
    permutedims(reshape(elements, reverse(shape)...), length(shape):-1:1)
end

"The stored name of elements of `type`, or `nothing` if no array holds them."
dtype_of(type::Type) = get(DTYPES, nonmissingtype(type) <: Temporal ? nonmissingtype(type) : type, nothing)
dtype_of(::Type{<:Union{Ticks{name},Missing}}) where {name} = @isdefined(name) ? String(name) : nothing

function encode_elements(array::AbstractArray)::Vector{UInt8}
    elements = vec(ndims(array) < 2 ? collect(array) : permutedims(collect(array), ndims(array):-1:1))
    collect(reinterpret(UInt8, eltype(array) <: Number ? elements : Int64[to_count(e) for e in elements]))
end
