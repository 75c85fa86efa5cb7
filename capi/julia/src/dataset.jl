"""
Numbered records, which are checked on every read. Get one from [`Recshard.open`](@ref), or as a
`view` or `vcat` of others.

A record is a `Dict{String,Any}` if the encoding is `fields`, a `String` if it is `text` or `json`,
and otherwise a `Vector{UInt8}`. Threads may share a dataset. It can be sent to `Distributed`
workers, each of which opens it again and makes sure that it has not changed.
"""
struct Dataset{T} <: AbstractVector{T}
    recipe::Recipe
    length::Int
    encoding::String
end

function Dataset(recipe::Recipe)
    handle = recipe.handle
    GC.@preserve handle begin
        encoding = unsafe_string(@ccall library.recshard_encoding(handle::Ptr{Cvoid})::Cstring)
        count = @ccall library.recshard_len(handle::Ptr{Cvoid})::UInt64
        type = encoding == "fields" ? Dict{String,Any} : encoding in ("text", "json") ? String : Vector{UInt8}
        Dataset{type}(recipe, count, encoding)
    end
end

absolute(path::AbstractString)::String = contains(path, "://") ? path : abspath(path)

"""
    Recshard.open(path; skip_damaged, max_lost, threads, mmap, cache, cache_size)

Opens a dataset's folder or URL, one shard, or a glob of shards, as a [`Dataset`](@ref).
"""
function open(path::AbstractString; cache = nothing, options...)::Dataset
    location, texts = absolute(path), option_texts((; cache = isnothing(cache) ? cache : abspath(cache), options...))
    recipe = Recipe(location, Recipe[]) do _, out
        with_options(texts) do list
            @ccall library.recshard_open_with(location::Cstring, list::Ptr{Cstring}, out::Ref{Ptr{Cvoid}})::Cint
        end
    end
    Dataset(recipe)
end

handle_of(dataset::Dataset)::Handle = handle_of(dataset.recipe)

# Parents are sent before their views, so that the serializer does not recurse along a chain of views.
function Serialization.serialize(stream::AbstractSerializer, dataset::Dataset)
    Serialization.serialize_type(stream, typeof(dataset))
    serialize(stream, (with_ancestors(dataset.recipe), dataset.length, dataset.encoding))
end

function Serialization.deserialize(stream::AbstractSerializer, ::Type{Dataset{T}}) where {T}
    recipes, count, encoding = deserialize(stream)
    Dataset{T}(last(recipes), count, encoding)
end

# A dataset never changes, so it can be its own copy.
Base.deepcopy_internal(dataset::Dataset, ::IdDict) = dataset

function digest_of(dataset::Dataset)::String
    handle = handle_of(dataset)
    GC.@preserve handle begin
        text = @ccall library.recshard_digest(handle::Ptr{Cvoid})::Cstring
        text == C_NULL && throw(last_error(@ccall library.recshard_last_error_status()::Cint))
        unsafe_string(text)
    end
end

function Base.getproperty(dataset::Dataset, name::Symbol)
    name === :digest && return digest_of(dataset)
    name === :path || name === :identity ? getfield(dataset.recipe, name) : getfield(dataset, name)
end

Base.propertynames(::Dataset, ::Bool = false) = (:path, :length, :encoding, :digest, :identity)

decode_record(::Type{T}, record::Bytes) where {T} = T(record)
decode_record(::Type{Dict{String,Any}}, record::Bytes) = decode_fields(record)

Base.size(dataset::Dataset) = (dataset.length,)
Base.IndexStyle(::Type{<:Dataset}) = IndexLinear()

# Showing an array would read its records.
function Base.show(io::IO, dataset::Dataset)
    name = isnothing(dataset.path) ? "a view" : repr(dataset.path)
    print(io, "Recshard.Dataset(", name, ": ", dataset.length, " ", dataset.encoding, " records)")
end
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

"""
The length of `field` in each record: an array's first dimension, a list's items, the characters of
text, or a number of bytes.
"""
function lengths(dataset::Dataset, field::Name)::Vector{Int}
    handle, found = handle_of(dataset), Vector{UInt32}(undef, length(dataset))
    check(@ccall library.recshard_lengths(
        handle::Ptr{Cvoid}, String(field)::Cstring, found::Ptr{UInt32}, length(found)::Csize_t)::Cint)
    found
end

"""
Cuts the indices into at most `parts` ranges of about one length, so that no two read the same chunk.
A view of a range with a step cannot be split.
"""
function split(dataset::Dataset, parts::Integer)::Vector{UnitRange{Int}}
    room = min(unsigned_argument("number of parts", parts), max(length(dataset), 1))
    handle, ends, count = handle_of(dataset), Vector{UInt64}(undef, room), Ref{Csize_t}()
    check(@ccall library.recshard_split(
        handle::Ptr{Cvoid}, room::Csize_t, ends::Ptr{UInt64}, count::Ref{Csize_t})::Cint)
    [get(ends, at - 1, 0)+1:ends[at] for at in 1:Int(count[])]
end

"The bytes of the writer's note `key`, or `nothing` if there is none."
function metadata(dataset::Dataset, key::AbstractString)::Union{Vector{UInt8},Nothing}
    handle = handle_of(dataset)
    read_owned(Vector{UInt8}) do data, size
        @ccall library.recshard_metadata(
            handle::Ptr{Cvoid}, key::Cstring, data::Ref{Ptr{UInt8}}, size::Ref{Csize_t})::Cint
    end
end
