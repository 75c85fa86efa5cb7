"""
    Recshard.Writer(path; options...) do writer
        write(writer, record)
    end

Writes a dataset and opens it. It appears when the block ends, and not at all if the block throws.

A record is a vector of bytes, a string, or a dictionary or named tuple of fields. The first one
settles the `encoding`, unless that is given. The other options are `compression`, `solid`, `shards`,
`shard_size`, `chunk_size`, `name`, `shuffle`, `seed`, `shuffle_memory`, `overwrite`, `append`,
`metadata`, `sync`, `threads` and `parity`.
"""
mutable struct Writer
    const path::String
    const options::Vector{String}
    const handle::Handle
    const lock::ReentrantLock
    encoding::Union{String,Nothing}
    is_closed::Bool
end

function Writer(fill::Function, path::AbstractString; encoding = nothing, parity = nothing, options...)::Dataset
    writer = Writer(absolute(path), option_texts(options), Handle(), ReentrantLock(), nothing, false)
    try
        isnothing(encoding) || start(writer, String(encoding))
        fill(writer)
        @lock writer.lock begin
            start(writer, "bytes")
            check(@ccall library.recshard_writer_finish(release(writer)::Ptr{Cvoid})::Cint)
        end
    finally
        @lock writer.lock @ccall library.recshard_writer_abort(release(writer)::Ptr{Cvoid})::Cvoid
    end
    isnothing(parity) || protect(writer.path; parity)
    open(writer.path)
end

"Closes `writer`, and returns the pointer that must be freed, or null."
function release(writer::Writer)::Ptr{Cvoid}
    pointer, writer.handle.pointer, writer.is_closed = writer.handle.pointer, C_NULL, true
    pointer
end

"Creates the library's writer with this `encoding`, unless that has been done."
function start(writer::Writer, encoding::String)::Handle
    writer.is_closed && throw(Error(:invalid_argument, "the writer's block has ended", writer.path))
    if isnothing(writer.encoding)
        writer.handle.pointer = with_options([writer.options; "encoding=$encoding"]) do list
            created(out -> @ccall library.recshard_writer_create_with(
                writer.path::Cstring, list::Ptr{Cstring}, out::Ref{Ptr{Cvoid}})::Cint)
        end
        writer.encoding = encoding
    end
    writer.handle
end

function write_bytes(writer::Writer, record::Union{String,Vector{UInt8}}, encoding::String)::Nothing
    @lock writer.lock check(@ccall library.recshard_writer_write(
        start(writer, encoding)::Ptr{Cvoid}, record::Ptr{UInt8}, sizeof(record)::Csize_t)::Cint)
    nothing
end

Base.write(writer::Writer, record::AbstractString) = write_bytes(writer, String(record), "text")
Base.write(writer::Writer, record::AbstractVector{UInt8}) =
    write_bytes(writer, convert(Vector{UInt8}, record), "bytes")

function Base.write(writer::Writer, record::Union{AbstractDict,NamedTuple})::Nothing
    arena = Arena()
    fields = encode_fields(arena, record)
    @lock writer.lock GC.@preserve arena check(@ccall library.recshard_writer_write_fields(
        start(writer, "fields")::Ptr{Cvoid}, fields::Ptr{Value}, length(fields)::Csize_t)::Cint)
    nothing
end
