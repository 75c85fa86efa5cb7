# Scans and epochs. Each is used up as it is read, and belongs to the process that made it.

struct Sample
    record::Bytes
    number::UInt64
    is_filler::Bool
end

struct StoredGap
    file::Bytes
    cause::Bytes
    start::UInt64
    stop::UInt64
    open_ended::Bool
end

"""
Records that damage has made unreadable. If `open_ended`, an unknown number more are. The indices
are those of the stored dataset, even if a view is being read.
"""
struct Gap
    file::String
    records::UnitRange{Int}
    open_ended::Bool
    cause::String
end

abstract type Reader{T} end

"Records in order, from [`scan`](@ref). `index` is that of the last one."
mutable struct Records{T} <: Reader{T}
    const handle::Handle
    const lock::ReentrantLock
    index::Int
    is_filler::Bool
end

"""
One rank's records in a seeded order, from [`epoch`](@ref). `index` is that of the last one, and
`is_filler` says whether it was a repeat that pads the tail or stands in for a lost record.
"""
mutable struct Epoch{T} <: Reader{T}
    const handle::Handle
    const lock::ReentrantLock
    index::Int
    is_filler::Bool
    "The `Batches` that the library's epoch is set to give, or `nothing`."
    batches::Any
end

"Calls `create` with a list of `options` and a place for the pointer of the library's epoch."
function Epoch{T}(create::Function, options) where {T}
    pointer = with_options(list -> created(out -> create(list, out)), option_texts(options))
    free(handle) = @ccall library.recshard_epoch_free(handle::Ptr{Cvoid})::Cvoid
    Epoch{T}(finalizer(free, Handle(pointer)), ReentrantLock(), 0, false, nothing)
end

"""
    scan(dataset, indices = eachindex(dataset))

Reads a range of records ahead on other threads. With `skip_damaged` it leaves out those that are
lost, and [`gaps`](@ref) lists them.
"""
function scan(dataset::Dataset{T}, indices::AbstractUnitRange = eachindex(dataset))::Records{T} where {T}
    checkbounds(dataset, indices)
    source, (start, stop) = handle_of(dataset), isempty(indices) ? (0, 0) : (first(indices) - 1, last(indices))
    pointer = created(out -> @ccall library.recshard_scan(
        source::Ptr{Cvoid}, start::UInt64, stop::UInt64, out::Ref{Ptr{Cvoid}})::Cint)
    free(handle) = @ccall library.recshard_records_free(handle::Ptr{Cvoid})::Cvoid
    Records{T}(finalizer(free, Handle(pointer)), ReentrantLock(), 0, false)
end

"""
    epoch(dataset; seed, epoch, rank, world_size, tail, shuffle, window, lanes, by_length, group, start, resume)

One rank's pass over a dataset or a mix, in the order that these numbers give in every language. Ranks
count from 0. `resume` takes the text of [`state`](@ref), on any number of ranks.
"""
function epoch(dataset::Dataset{T}; options...)::Epoch{T} where {T}
    source = handle_of(dataset)
    Epoch{T}(options) do list, out
        @ccall library.recshard_epoch_create(source::Ptr{Cvoid}, list::Ptr{Cstring}, out::Ref{Ptr{Cvoid}})::Cint
    end
end

read_next(records::Records, sample::Ref{Sample})::Cint =
    @ccall library.recshard_records_next(records.handle::Ptr{Cvoid}, sample::Ref{Sample})::Cint
read_next(epoch::Epoch, sample::Ref{Sample})::Cint =
    @ccall library.recshard_epoch_next(epoch.handle::Ptr{Cvoid}, sample::Ref{Sample})::Cint
read_gap(records::Records, place::Int, gap::Ref{StoredGap})::Cint =
    @ccall library.recshard_records_gap(records.handle::Ptr{Cvoid}, place::Csize_t, gap::Ref{StoredGap})::Cint
read_gap(epoch::Epoch, place::Int, gap::Ref{StoredGap})::Cint =
    @ccall library.recshard_epoch_gap(epoch.handle::Ptr{Cvoid}, place::Csize_t, gap::Ref{StoredGap})::Cint

"Calls `use` while no other task uses `reader`, and while the bytes that it lends stay valid."
borrow(use::Function, reader::Reader) = @lock reader.lock GC.@preserve reader use()

Base.eltype(::Type{<:Reader{T}}) where {T} = T
Base.IteratorSize(::Type{<:Reader}) = Base.SizeUnknown()

Base.iterate(reader::Reader{T}, ::Nothing = nothing) where {T} = borrow(reader) do
    sample = Ref{Sample}()
    check(read_next(reader, sample)) || return nothing
    reader.index, reader.is_filler = sample[].number + 1, sample[].is_filler
    decode_record(T, sample[].record), nothing
end

# A loop over a dataset scans it. If the scan is not where the loop is, indexing gives the record or
# says why it is lost.
function Base.iterate(dataset::Dataset, (records, index) = (scan(dataset), 1))
    index > length(dataset) && return nothing
    next = records.index == index - 1 ? iterate(records) : nothing
    (isnothing(next) || records.index != index ? dataset[index] : first(next)), (records, index + 1)
end

"The damage that `skip_damaged` has met so far in a scan or an epoch."
gaps(reader::Reader)::Vector{Gap} = borrow(reader) do
    found, gap = Gap[], Ref{StoredGap}()
    while check(read_gap(reader, length(found), gap))
        (; file, start, stop, open_ended, cause) = gap[]
        push!(found, Gap(String(file), start+1:stop, open_ended, String(cause)))
    end
    found
end

"How many records of the epoch are still to come, lost ones included."
remaining(epoch::Epoch)::Int = borrow(epoch) do
    count = Ref{UInt64}()
    check(@ccall library.recshard_epoch_remaining(epoch.handle::Ptr{Cvoid}, count::Ref{UInt64})::Cint)
    count[]
end

"Where the epoch is if every rank has taken as many records as this one, as JSON for `resume`."
state(epoch::Epoch)::String = borrow(epoch) do
    text = Ref{Cstring}()
    check(@ccall library.recshard_epoch_state(epoch.handle::Ptr{Cvoid}, text::Ref{Cstring})::Cint)
    unsafe_string(text[])
end
