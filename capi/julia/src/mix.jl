# A mix is plain data, so it can be sent to workers. The library's own lives only for one call.

"Datasets with their weights, from [`Recshard.mix`](@ref). It has `length` and [`epoch`](@ref)."
struct Mix{T}
    sources::Vector{Dataset}
    phases::Vector{Pair{UInt64,Vector{Float64}}}
    length::UInt64
end

"""
    Recshard.mix(sources; weights, length)

Draws records from `sources` in the shares that `weights` give, by default their lengths. `weights`
is a number for each source, or a `Dict` of those by how many records come before they apply.
`length` is that of an epoch, by default the sum of the lengths. A source that runs out starts
again in a new order.

The `index` of its epoch is one of `reduce(vcat, sources)`.
"""
function mix(sources; weights = nothing, length::Union{Integer,Nothing} = nothing)::Mix
    sources = collect(Dataset, sources)
    by_position = isnothing(weights) ? () : weights isa AbstractDict ? weights : (0 => weights,)
    phases = Pair{UInt64,Vector{Float64}}[
        unsigned_argument("position", position) => collect(Float64, shares) for (position, shares) in by_position
    ]
    count = unsigned_argument("length", something(length, sum(Base.length, sources; init = 0)))
    mixed = Mix{isempty(sources) ? Any : eltype(first(sources))}(sources, phases, count)
    with_mix(_ -> nothing, mixed)  # This throws if an argument is wrong.
    mixed
end

"Calls `call` with a pointer to the library's form of `mixed`."
function with_mix(call::Function, mixed::Mix)
    pointer = with_pointers(recipes_of(mixed.sources)) do sources
        created(out -> @ccall library.recshard_mix_create(
            sources::Ptr{Ptr{Cvoid}}, length(sources)::Csize_t, out::Ref{Ptr{Cvoid}})::Cint)
    end
    try
        for (position, weights) in mixed.phases
            check(@ccall library.recshard_mix_set_weights(
                pointer::Ptr{Cvoid}, position::UInt64, weights::Ptr{Float64}, length(weights)::Csize_t)::Cint)
        end
        check(@ccall library.recshard_mix_set_length(pointer::Ptr{Cvoid}, mixed.length::UInt64)::Cint)
        call(pointer)
    finally
        @ccall library.recshard_mix_free(pointer::Ptr{Cvoid})::Cvoid
    end
end

Base.length(mixed::Mix) = Int(mixed.length)
Base.show(io::IO, mixed::Mix) =
    print(io, "Recshard.Mix(", length(mixed), " records from ", length(mixed.sources), " sources)")

epoch(mixed::Mix{T}; options...) where {T} = with_mix(mixed) do source
    Epoch{T}(options) do list, out
        @ccall library.recshard_mix_epoch(source::Ptr{Cvoid}, list::Ptr{Cstring}, out::Ref{Ptr{Cvoid}})::Cint
    end
end
