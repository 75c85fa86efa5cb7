"""
Numbered records, which are checked on every read. Get one from [`Recshard.open`](@ref).

A record is a `Dict{String,Any}` if the encoding is `fields`, a `String` if it is `text` or `json`,
and otherwise a `Vector{UInt8}`. Threads may share a dataset. It can be sent to `Distributed`
workers, each of which opens it again and makes sure that it has not changed.
"""
struct Dataset{T} <: AbstractVector{T}
    path::String
    options::Vector{String}
    length::Int
    encoding::String
    digest::String
    identity::String
    handle::Handle
end

const REOPENING = ReentrantLock()

open_pointer(path::String, options::Vector{String})::Ptr{Cvoid} = with_options(options) do list
    created(out -> @ccall library.recshard_open_with(
        path::Cstring, list::Ptr{Cstring}, out::Ref{Ptr{Cvoid}})::Cint)
end

close_pointer(dataset) = @ccall library.recshard_close(dataset::Ptr{Cvoid})::Cvoid
identity_of(dataset)::String = unsafe_string(@ccall library.recshard_identity(dataset::Ptr{Cvoid})::Cstring)

absolute(path::AbstractString)::String = contains(path, "://") ? path : abspath(path)

"""
    Recshard.open(path; skip_damaged, max_lost, threads, mmap, cache, cache_size)

Opens a dataset's folder or URL, one shard, or a glob of shards, as a [`Dataset`](@ref).
"""
function open(path::AbstractString; cache = nothing, options...)::Dataset
    path, texts = absolute(path), option_texts((; cache = isnothing(cache) ? cache : abspath(cache), options...))
    handle = finalizer(close_pointer, Handle(open_pointer(path, texts)))
    GC.@preserve handle begin
        encoding = unsafe_string(@ccall library.recshard_encoding(handle::Ptr{Cvoid})::Cstring)
        digest = unsafe_string(@ccall library.recshard_digest(handle::Ptr{Cvoid})::Cstring)
        count = @ccall library.recshard_len(handle::Ptr{Cvoid})::UInt64
        type = encoding == "fields" ? Dict{String,Any} : encoding in ("text", "json") ? String : Vector{UInt8}
        Dataset{type}(path, texts, count, encoding, digest, identity_of(handle), handle)
    end
end

"The dataset's handle, which is opened first if the dataset has come from another process."
function handle_of(dataset::Dataset)::Handle
    handle = dataset.handle
    handle.pointer == C_NULL && @lock REOPENING if handle.pointer == C_NULL
        pointer = open_pointer(dataset.path, dataset.options)
        if identity_of(pointer) != dataset.identity
            close_pointer(pointer)
            throw(Error(:changed, "$(dataset.path): is not the dataset that was sent here", dataset.path))
        end
        finalizer(close_pointer, handle).pointer = pointer
    end
    handle
end

decode_record(::Type{T}, record::Bytes) where {T} = T(record)
decode_record(::Type{Dict{String,Any}}, record::Bytes) = decode_fields(record)

Base.size(dataset::Dataset) = (dataset.length,)
Base.IndexStyle(::Type{<:Dataset}) = IndexLinear()

# Showing an array would read its records.
Base.show(io::IO, dataset::Dataset) =
    print(io, "Recshard.Dataset(", repr(dataset.path), ": ", dataset.length, " ", dataset.encoding, " records)")
Base.show(io::IO, ::MIME"text/plain", dataset::Dataset) = show(io, dataset)

"Calls `read` with places for bytes and their size, and returns a `T` of them, or `nothing`."
function read_owned(read::Function, ::Type{T}) where {T}
    data, size = Ref{Ptr{UInt8}}(), Ref{Csize_t}()
    check(read(data, size)) || return nothing
    try
        decode_record(T, Bytes(data[], size[]))
    finally
        @ccall library.recshard_free(data[]::Ptr{UInt8}, size[]::Csize_t)::Cvoid
    end
end

function Base.getindex(dataset::Dataset{T}, index::Int)::T where {T}
    checkbounds(dataset, index)
    handle = handle_of(dataset)
    read_owned(T) do data, size
        @ccall library.recshard_get(
            handle::Ptr{Cvoid}, (index - 1)::UInt64, data::Ref{Ptr{UInt8}}, size::Ref{Csize_t})::Cint
    end
end

# Many records are read as one batch, which is much faster.
function Base.getindex(dataset::Dataset{T}, indices::AbstractVector{<:Integer})::Vector{T} where {T}
    checkbounds(dataset, indices)
    handle, record = handle_of(dataset), Ref{Bytes}()
    numbers = UInt64[index - 1 for index in only(to_indices(dataset, (indices,)))]
    batch = created(out -> @ccall library.recshard_get_batch(
        handle::Ptr{Cvoid}, numbers::Ptr{UInt64}, length(numbers)::Csize_t, out::Ref{Ptr{Cvoid}})::Cint)
    try
        map(eachindex(numbers)) do place
            check(@ccall library.recshard_batch_get(
                batch::Ptr{Cvoid}, (place - 1)::Csize_t, record::Ref{Bytes})::Cint)
            decode_record(T, record[])
        end
    finally
        @ccall library.recshard_batch_free(batch::Ptr{Cvoid})::Cvoid
    end
end

"The bytes of the writer's note `key`, or `nothing` if there is none."
function metadata(dataset::Dataset, key::AbstractString)::Union{Vector{UInt8},Nothing}
    handle = handle_of(dataset)
    read_owned(Vector{UInt8}) do data, size
        @ccall library.recshard_metadata(
            handle::Ptr{Cvoid}, key::Cstring, data::Ref{Ptr{UInt8}}, size::Ref{Csize_t})::Cint
    end
end
