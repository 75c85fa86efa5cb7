# What every call of the C library needs: its path, its handles, its options and its errors.

library::String = "librecshard_c"

function __init__()
    global library = get(ENV, "RECSHARD_LIBRARY", library)
end

const OK = 0
const END = 1
const KINDS = (
    :corrupt, :io, :changed, :unsupported, :invalid_record, :too_large, :out_of_range,
    :invalid_argument, :already_exists, :busy, :internal,
)

"""
A failure, with the `file`, the byte `offset` and the indices of the `records` where they are known.

`kind` is `:corrupt` for damage and `:io` if storage failed. The others are `:changed`,
`:unsupported`, `:invalid_record`, `:too_large`, `:out_of_range`, `:invalid_argument`,
`:already_exists`, `:busy` and `:internal`. It is plain data, so it travels from a worker whole.
"""
struct Error <: Exception
    kind::Symbol
    message::String
    file::Union{String,Nothing}
    offset::Union{Int,Nothing}
    records::Union{UnitRange{Int},Nothing}
end

Error(kind::Symbol, message::String, file = nothing) = Error(kind, message, file, nothing, nothing)

function Base.showerror(io::IO, error::Error)
    print(io, "Recshard.Error: ", error.message)
    isnothing(error.records) || print(io, " (counted from 1: records ", error.records, ")")
end

# The library keeps its last error for each thread, so no task switch may come before this.
function last_error(status::Cint)::Error
    offset, start, stop = Ref{UInt64}(), Ref{UInt64}(), Ref{UInt64}()
    message = unsafe_string(@ccall library.recshard_last_error()::Cstring)
    file = @ccall library.recshard_last_error_file()::Cstring
    has_offset = @ccall library.recshard_last_error_offset(offset::Ref{UInt64})::Bool
    has_records = @ccall library.recshard_last_error_records(start::Ref{UInt64}, stop::Ref{UInt64})::Bool
    Error(
        get(KINDS, status - END, :internal),
        message,
        file == C_NULL ? nothing : unsafe_string(file),
        has_offset ? Int(offset[]) : nothing,
        has_records ? (Int(start[])+1:Int(stop[])) : nothing,
    )
end

"Throws if `status` is an error, and otherwise returns whether the call gave something."
check(status::Cint)::Bool = status == OK || (status == END ? false : throw(last_error(status)))

"Something of the library's. Julia sends a pointer to another process as null."
mutable struct Handle
    pointer::Ptr{Cvoid}
end

Handle() = Handle(C_NULL)
Base.unsafe_convert(::Type{Ptr{Cvoid}}, handle::Handle) = handle.pointer
# A copy of the pointer would outlive what it points to.
Base.deepcopy_internal(::Handle, ::IdDict) = Handle()

"Calls `create` with a place for a pointer, and returns that pointer."
function created(create::Function)::Ptr{Cvoid}
    out = Ref{Ptr{Cvoid}}()
    check(create(out))
    out[]
end

struct Bytes
    data::Ptr{UInt8}
    size::Csize_t
end

Base.Vector{UInt8}(bytes::Bytes) = copy(unsafe_wrap(Array, bytes.data, bytes.size))
Base.String(bytes::Bytes) = unsafe_string(bytes.data, bytes.size)

"The keywords as `name=value`. A dictionary gives one for each of its pairs."
function option_texts(options)::Vector{String}
    texts = String[]
    for (name, value) in pairs(options)
        if value isa AbstractDict
            append!(texts, "$name=$key=$item" for (key, item) in value)
        elseif !isnothing(value)
            push!(texts, "$name=$value")
        end
    end
    texts
end

"Pointers to `texts`, which must be preserved while they are in use, and then a null pointer."
option_list(texts::Vector{String})::Vector{Cstring} = [Base.unsafe_convert.(Cstring, texts); Cstring(C_NULL)]

"Calls `call` with `texts` as a list that ends in a null pointer."
with_options(call::Function, texts::Vector{String}) = GC.@preserve texts call(option_list(texts))

"The name of a field."
const Name = Union{AbstractString,Symbol}

function unsigned_argument(name::String, value::Integer)::UInt64
    0 <= value <= typemax(UInt64) ? value : throw(Error(:invalid_argument, "the $name cannot be $value"))
end
