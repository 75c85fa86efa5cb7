# Records of fields as dictionaries, by way of the C library's `recshard_value`.

@enum Kind::Cint NULL BOOL INT UINT FLOAT TEXT BYTES ARRAY LIST MAP

Base.@kwdef struct Value
    kind::Kind
    name::Bytes
    integer::Int64 = 0
    real::Float64 = 0
    bytes::Bytes = Bytes(C_NULL, 0)
    dtype::Ptr{UInt8} = C_NULL
    shape::Ptr{UInt64} = C_NULL
    items::Ptr{Value} = C_NULL
    count::Csize_t = 0
end

function decode_fields(record::Bytes)::Dict{String,Any}
    root = created(out -> @ccall library.recshard_fields_parse(
        record.data::Ptr{UInt8}, record.size::Csize_t, out::Ref{Ptr{Cvoid}})::Cint)
    try
        decode(unsafe_load(Ptr{Value}(root)))
    finally
        @ccall library.recshard_fields_free(root::Ptr{Cvoid})::Cvoid
    end
end

function decode(value::Value)
    kind = value.kind
    kind == NULL && return nothing
    kind == BOOL && return value.integer != 0
    kind == INT && return value.integer
    kind == UINT && return reinterpret(UInt64, value.integer)
    kind == FLOAT && return value.real
    kind == TEXT && return String(value.bytes)
    kind == BYTES && return Vector{UInt8}(value.bytes)
    if kind == ARRAY
        shape = Int[unsafe_load(value.shape, at) for at in 1:value.count]
        return decode_array(unsafe_string(value.dtype), shape, Vector{UInt8}(value.bytes))
    end
    items = (unsafe_load(value.items, at) for at in 1:value.count)
    kind == LIST && return Any[decode(item) for item in items]
    Dict{String,Any}(String(item.name) => decode(item) for item in items)
end

"Keeps what encoded values point to. It must be preserved for as long as they are in use."
const Arena = Vector{Any}

keep(arena::Arena, memory::Union{Vector,String}) = (push!(arena, memory); pointer(memory))
keep_bytes(arena::Arena, memory::Union{Vector{UInt8},String}) = Bytes(keep(arena, memory), sizeof(memory))

const MAX_DEPTH = 32

refuse(message::String) = throw(Error(:invalid_record, message))

function encode_fields(arena::Arena, fields::Union{AbstractDict,NamedTuple}, depth::Int = 1)::Vector{Value}
    Value[
        name isa Union{AbstractString,Symbol} ? encode(arena, String(name), item, depth) :
        refuse("the name of a field must be a string or a symbol, not $(repr(name))")
        for (name, item) in pairs(fields)
    ]
end

function encode(arena::Arena, text::String, value, depth::Int)::Value
    depth <= MAX_DEPTH || refuse("lists and maps may nest at most $MAX_DEPTH deep")
    name = keep_bytes(arena, text)
    parent(kind, items) = Value(; kind, name, items = keep(arena, items), count = length(items))
    if value isa Union{Nothing,Missing}
        Value(; kind = NULL, name)
    elseif value isa Bool
        Value(; kind = BOOL, name, integer = value)
    elseif value isa Integer && typemin(Int64) <= value <= typemax(UInt64)
        Value(; kind = value < 0 ? INT : UINT, name, integer = value % Int64)
    elseif value isa Union{Float16,Float32,Float64}
        Value(; kind = FLOAT, name, real = value)
    elseif value isa Union{AbstractString,Symbol}
        Value(; kind = TEXT, name, bytes = keep_bytes(arena, String(value)))
    elseif value isa AbstractVector{UInt8}
        Value(; kind = BYTES, name, bytes = keep_bytes(arena, collect(value)))
    elseif value isa Union{Temporal,ComplexF32,ComplexF64}
        encode(arena, text, fill(value), depth)
    elseif value isa AbstractArray && !isnothing(dtype_of(eltype(value)))
        Value(;
            kind = ARRAY, name, bytes = keep_bytes(arena, encode_elements(value)), count = ndims(value),
            dtype = keep(arena, dtype_of(eltype(value))), shape = keep(arena, UInt64[size(value)...]),
        )
    elseif value isa Union{AbstractVector,Tuple}
        parent(LIST, Value[encode(arena, "", item, depth + 1) for item in value])
    elseif value isa Union{AbstractDict,NamedTuple}
        parent(MAP, encode_fields(arena, value, depth + 1))
    else
        refuse("the field $(repr(text)) cannot store this $(typeof(value))")
    end
end
