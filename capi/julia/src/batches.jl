# An epoch in batches, as records or as arrays whose last dimension is the records.

struct Tensor
    dtype::Cstring
    shape::Ptr{UInt64}
    dimensions::Csize_t
    data::Ptr{Cvoid}
    size::Csize_t
end

struct TypedBatch
    count::Csize_t
    numbers::Ptr{UInt64}
    is_filler::Ptr{Bool}
    tensors::Ptr{Tensor}
    tensor_count::Csize_t
    records::Ptr{Bytes}
end

"""
    Recshard.Columns(names; dtype, pad)

One array of a batch. A single name stacks that field's values, and a vector of names gives a matrix
with a column for each record, in which the fields are flattened row by row, one below the other.

`dtype`, such as `Float32`, casts the array. Floats may round, and any other loss is an error.
`pad` lets a field's first dimension differ between records, and fills it up with that number to
the longest of the batch. It may also be a `Dict` with a number for some of the names.
"""
struct Columns
    options::Vector{String}

    function Columns(names; dtype::Union{Type,Nothing} = nothing, pad::Union{Real,AbstractDict,Nothing} = nothing)
        kind = names isa Name ? "field" : "column"
        # The library refuses a type that has no stored name, and lists those that it takes.
        dtype = isnothing(dtype) ? dtype : get(DTYPES, dtype, dtype)
        pad = pad isa AbstractDict ? Dict(name => padding(value) for (name, value) in pad) : padding(pad)
        new(String[["$kind=$name" for name in field_names(names)]; option_texts((; dtype, pad))])
    end
end

Columns(columns::Columns) = columns

padding(value::Bool) = Int(value)
padding(value::Union{Integer,Nothing}) = value
padding(value::Real) = Float64(value)

"""
The rest of an epoch in batches, from [`batches`](@ref). `indices` are those of the records of the
last batch, and `is_filler` says which of them pad the tail or stand in for a lost record.
"""
mutable struct Batches{T}
    const epoch::Epoch{T}
    const size::UInt64
    const columns::Vector{Columns}
    const drop_last::Bool
    indices::Vector{Int}
    is_filler::Vector{Bool}
end

"""
    batches(epoch, size, columns...; drop_last = false)

The rest of `epoch` in batches of `size` records. Each of `columns` is a field's name, a vector of
names or a [`Columns`](@ref), and gives an array whose last dimension is the records. A batch is
that array, a tuple of several, or a vector of records if there are no `columns`.
"""
function batches(epoch::Epoch{T}, size::Integer, columns...; drop_last::Bool = false)::Batches{T} where {T}
    all = Columns[Columns(one) for one in columns]
    result = Batches{T}(epoch, unsigned_argument("size", size), all, drop_last, Int[], Bool[])
    borrow(() -> set_batches(result), epoch)
    result
end

"Makes the epoch, which must be borrowed, give these `batches`."
function set_batches(batches::Batches)::Nothing
    (; epoch, size, columns, drop_last) = batches
    lists = GC.@preserve batches [option_list(one.options) for one in columns]
    with_options(option_texts((; drop_last))) do options
        GC.@preserve batches lists check(@ccall library.recshard_epoch_set_batches(
            epoch.handle::Ptr{Cvoid}, size::Csize_t, map(pointer, lists)::Ptr{Ptr{Cstring}},
            length(lists)::Csize_t, options::Ptr{Cstring})::Cint)
    end
    epoch.batches = batches
    nothing
end

"A copy of `tensor`, in which each record's value has the indices that it has in the record."
function decode_tensor(tensor::Tensor)::Array
    shape = Int.(unsafe_wrap(Array, tensor.shape, tensor.dimensions))
    stored = unsafe_wrap(Array, Ptr{TYPES[unsafe_string(tensor.dtype)]}(tensor.data), Tuple(reverse(shape)))
    count = length(shape)
    count <= 2 ? copy(stored) : permutedims(stored, (count-1:-1:1..., count))
end

Base.IteratorSize(::Type{<:Batches}) = Base.SizeUnknown()
Base.IteratorEltype(::Type{<:Batches}) = Base.EltypeUnknown()

Base.iterate(batches::Batches{T}, ::Nothing = nothing) where {T} = borrow(batches.epoch) do
    batches.epoch.batches === batches || set_batches(batches)
    out = Ref{Ptr{TypedBatch}}()
    check(@ccall library.recshard_epoch_next_batch(
        batches.epoch.handle::Ptr{Cvoid}, out::Ref{Ptr{TypedBatch}})::Cint) || return nothing
    try
        (; count, numbers, is_filler, tensors, tensor_count, records) = unsafe_load(out[])
        batches.indices = Int[unsafe_load(numbers, at) + 1 for at in 1:count]
        batches.is_filler = Bool[unsafe_load(is_filler, at) for at in 1:count]
        tensor_count == 0 && return T[decode_record(T, unsafe_load(records, at)) for at in 1:count], nothing
        arrays = ntuple(at -> decode_tensor(unsafe_load(tensors, at)), Int(tensor_count))
        (tensor_count == 1 ? only(arrays) : arrays), nothing
    finally
        @ccall library.recshard_typed_batch_free(out[]::Ptr{TypedBatch})::Cvoid
    end
end

state(batches::Batches)::String = state(batches.epoch)
gaps(batches::Batches)::Vector{Gap} = gaps(batches.epoch)
Base.show(io::IO, batches::Batches) = print(io, "Recshard.Batches(of ", Int(batches.size), " records)")
