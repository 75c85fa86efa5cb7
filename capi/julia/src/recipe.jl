# How a dataset was opened or a view was made, so that another process can do the same.
#
# A loop can make a chain of views of any length, so nothing here recurses along one.

mutable struct Recipe
    "`nothing` for a view."
    const path::Union{String,Nothing}
    const parents::Vector{Recipe}
    "Makes the library's dataset, given the pointers of the parents and a place for its own."
    const create::Function
    const identity::String
    const handle::Handle
end

const REOPENING = ReentrantLock()

close_pointer(dataset) = @ccall library.recshard_close(dataset::Ptr{Cvoid})::Cvoid
identity_of(dataset)::String = unsafe_string(@ccall library.recshard_identity(dataset::Ptr{Cvoid})::Cstring)

"Calls `call` with the pointers of `recipes`, which stay open until it returns."
function with_pointers(call::Function, recipes::Vector{Recipe})
    GC.@preserve recipes call(Ptr{Cvoid}[handle_of(recipe).pointer for recipe in recipes])
end

create_pointer(create::Function, parents::Vector{Recipe})::Ptr{Cvoid} =
    with_pointers(pointers -> created(out -> create(pointers, out)), parents)

function Recipe(create::Function, path::Union{String,Nothing}, parents::Vector{Recipe})
    handle = finalizer(close_pointer, Handle(create_pointer(create, parents)))
    Recipe(path, parents, create, identity_of(handle), handle)
end

"`recipe` and all that it is made of, each once and after its parents."
function with_ancestors(recipe::Recipe)::Vector{Recipe}
    ordered, seen, pending = Recipe[], Set{Recipe}(), [(recipe, false)]
    while !isempty(pending)
        next, are_parents_listed = pop!(pending)
        if are_parents_listed
            push!(ordered, next)
        elseif next ∉ seen
            push!(seen, next)
            append!(pending, [(next, true)], (parent, false) for parent in next.parents)
        end
    end
    ordered
end

"The recipe's handle, which is made again first if the recipe has come from another process."
function handle_of(recipe::Recipe)::Handle
    recipe.handle.pointer == C_NULL && @lock REOPENING foreach(reopen, with_ancestors(recipe))
    recipe.handle
end

function reopen(recipe::Recipe)::Nothing
    recipe.handle.pointer == C_NULL || return
    pointer = create_pointer(recipe.create, recipe.parents)
    if identity_of(pointer) != recipe.identity
        close_pointer(pointer)
        name = something(recipe.path, "a view")
        throw(Error(:changed, "$name: is not the dataset that was sent here", recipe.path))
    end
    finalizer(close_pointer, recipe.handle).pointer = pointer
    nothing
end
