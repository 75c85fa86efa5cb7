using Dates, Distributed, Recshard, Test

const TESTDATA = joinpath(@__DIR__, "..", "..", "..", "testdata")

golden(name; options...) = Recshard.open(joinpath(TESTDATA, name); options...)
fresh() = joinpath(mktempdir(), "dataset")

function thrown(action)
    try
        action()
    catch error
        return error
    end
end

function tally(records)
    total = UInt32(0)
    for record in records
        bytes = record isa String ? codeunits(record) : record
        total = foldl((sum, byte) -> sum * UInt32(31) + byte, bytes; init = total)
        total = total * UInt32(31) + UInt32(length(bytes) + 1)
    end
    "$(length(records)) $(string(total; base = 16, pad = 8))"
end

written(records; options...) =
    Recshard.Writer(writer -> foreach(record -> write(writer, record), records), fresh(); options...)
kind_thrown(action) = thrown(action).kind

numbered() = written(
    ((; n, image = Int16[n 2 3; 4 5 -n], tokens = fill(UInt16(n), n % 3 + 1)) for n in 1:30); shards = 3)

damage(error) = "$(error.kind) $(basename(error.file))"

function describe(name)
    failure = thrown(() -> (golden(name); nothing))
    isnothing(failure) || return "$name $(damage(failure))"
    dataset, got, scanned = golden(name), [], []
    for index in eachindex(dataset)
        failure = thrown(() -> (push!(got, dataset[index]); nothing))
        isnothing(failure) || failure.kind == :corrupt || throw(failure)
    end
    failure = thrown(() -> foreach(record -> push!(scanned, record), dataset))
    ending = isnothing(failure) ? "end" : "$(damage(failure)) $(first(failure.records) - 1)"
    "$name len $(length(dataset)) get $(tally(got)) scan $(tally(scanned)) $ending"
end

@testset "Recshard" begin
    @testset "golden and damaged files" begin
        lines = filter(!startswith("#"), readlines(joinpath(TESTDATA, "conformance.txt")))
        # Fields come back decoded, so there are no bytes to sum.
        filter!(!contains(r"^v2/|packed"), lines)
        @test [record["id"] for record in golden("v2/mixed")] == -100:199
        @test length(lines) > 10
        @test [describe(first(split(line))) for line in lines] == lines
    end

    @testset "a dataset is a vector" begin
        origin = golden("origin")
        @test origin isa AbstractVector{Vector{UInt8}}
        @test origin[1] == [] && origin[3] == b"before\0after" && origin[end] == []
        @test origin[[3, 1, 3]] == [origin[3], [], origin[3]] && origin[2:3] == collect(origin)[2:3]
        @test origin[isodd.(1:7)] == origin[1:2:7] && isempty(origin[Int[]])
        @test collect(scan(origin, 3:4)) == origin[3:4] && deepcopy(origin) == origin
        @test_throws BoundsError origin[8]
        @test_throws BoundsError origin[[0]]
        copy = Recshard.Writer(writer -> foreach(record -> write(writer, record), origin), fresh(); shards = 2)
        @test copy == origin && copy.digest == origin.digest
        @test thrown(() -> Recshard.open(fresh())).kind == :io
        @test thrown(() -> golden("origin"; thread = 1)).kind == :invalid_argument
    end

    @testset "fields" begin
        record = Dict(
            "null" => nothing, "flag" => true, "low" => typemin(Int64), "high" => typemax(UInt64),
            "real" => 0.5, "text" => "a\0é", "bytes" => UInt8[0, 1], "list" => Any[1, "two", Any[]],
            "map" => Dict("inner" => Float32[1 2 3; 4 5 6]), "cube" => reshape(Int16.(1:24), 2, 3, 4),
            "mask" => [true, false], "none" => zeros(0, 3), "day" => Date(2020, 2, 29), "wait" => Second(5),
            "times" => [DateTime(1969, 7, 20, 20, 17), missing], "complex" => 1.0 + 2im,
            "ticks" => Recshard.Ticks{Symbol("M8[ns]")}(1_500_000),
        )
        dataset = Recshard.Writer(fresh(); metadata = Dict("a" => "b")) do writer
            write(writer, record)
            @test thrown(() -> write(writer, (; pair = 1 // 2))).kind == :invalid_record
            write(writer, (; x = Float32[1 2 3; 4 5 6]))
        end
        @test isequal(dataset[1], record) && typeof(dataset[1]["cube"]) == Array{Int16,3}
        @test DateTime(dataset[1]["ticks"]) == DateTime(1970, 1, 1, 0, 0, 0, 1)
        @test Recshard.metadata(dataset, "a") == b"b" && isnothing(Recshard.metadata(dataset, "b"))

        # The record of SPEC.md's rules: x is float32 of shape (2, 3), row after row.
        stored = [b"\x01x\x08\x1e\x02f4\x02\x02\x03"; reinterpret(UInt8, Float32.(1:6))]
        @test Recshard.Writer(writer -> write(writer, stored), fresh(); encoding = "fields")[1] == dataset[2]
        @test Recshard.decode_array("U2", [2], collect(reinterpret(UInt8, UInt32[233, 0, 97, 98]))) == ["é", "ab"]
        @test all(record -> record isa Dict{String,Any}, golden("v1/fields"))
    end

    @testset "a block that throws writes nothing" begin
        path, escaped = fresh(), Ref{Any}()
        @test_throws DivideError Recshard.Writer(writer -> (escaped[] = writer; write(writer, "a"); 1 ÷ 0), path)
        @test !ispath(path) && thrown(() -> write(escaped[], "b")).kind == :invalid_argument
        @test isempty(Recshard.Writer(identity, path))
        @test thrown(() -> Recshard.Writer(identity, path)).kind == :already_exists
    end

    @testset "epochs" begin
        dataset = golden("v1/dataset")
        indices(pass) = [pass.index for _ in pass]
        order = indices(epoch(dataset; seed = 7))
        @test order[1:4] == [355, 1034, 892, 310] && sort(order) == eachindex(dataset)
        @test collect(epoch(dataset; seed = 7, rank = 1, world_size = 2)) == dataset[order[2:2:end]]
        pass = epoch(dataset; seed = 7, world_size = 4)
        foreach(identity, Iterators.take(pass, 10))
        @test Recshard.remaining(pass) == 290
        @test indices(epoch(dataset; resume = Recshard.state(pass))) == order[41:end]
    end

    @testset "views" begin
        dataset = numbered()
        records = collect(dataset)
        for indices in (3:9, 2:4:29, 28:-5:1, 7:-2:7, 5:4, :, [30, 1, 1], Int[], isodd.(1:30), UInt8[2])
            part = view(dataset, indices)
            @test part isa Recshard.Dataset && collect(part) == records[indices] == part[eachindex(part)]
        end
        backwards = view(dataset, 28:-5:1)
        pass = epoch(backwards; seed = 1)
        @test all(record -> record == backwards[pass.index], pass) && Recshard.remaining(pass) == 0
        @test backwards.digest == written(backwards).digest != dataset.digest
        @test backwards.identity != dataset.identity

        joined = [backwards; view(view(dataset, 11:20), [2, 1])]
        GC.gc()
        @test joined isa Recshard.Dataset && joined == records[[28:-5:1; 12; 11]] == deepcopy(joined)
        @test reduce(vcat, [backwards, dataset]).identity == vcat(backwards, dataset).identity
        both = Recshard.zip(Recshard.select_columns(dataset, [:n]), written((; square = n^2) for n in 1:30))
        @test both == [Dict("n" => n, "square" => n^2) for n in 1:30]
        @test Recshard.lengths(backwards, "tokens") == (28:-5:1) .% 3 .+ 1
        @test Recshard.split(golden("v1/dataset"), 1) == [1:1200] && isempty(Recshard.split(view(dataset, 1:0), 2))
        @test Recshard.split(dataset, 3) == [1:10, 11:20, 21:30]

        packed = Recshard.pack(view(dataset, 1:3), "tokens", 4; separator = 99, segments = true)
        @test [record["tokens"] for record in packed] == [[1, 1, 99, 2], [2, 2, 99, 3]]
        @test packed[1]["segments"] == [0, 0, 0, 1]

        @test_throws BoundsError view(dataset, 0:3)
        @test_throws BoundsError view(dataset, [31])
        @test [record["id"] for record in view(golden("views-v1/joined"), 1:3)] == [299, 298, 297]
        @test kind_thrown(() -> vcat(dataset, golden("origin"))) == :invalid_argument
        @test kind_thrown(() -> Recshard.zip(dataset, dataset)) == :invalid_argument
        @test kind_thrown(() -> Recshard.select_columns(dataset, "absent")) == :invalid_argument
        @test kind_thrown(() -> Recshard.pack(dataset, "tokens", -1)) == :invalid_argument
        @test kind_thrown(() -> view(golden("damaged/flipped.recs"), 20:30).digest) == :corrupt
    end

    @testset "mixes" begin
        dataset = golden("v1/dataset")
        sources = [view(dataset, 200:-3:101), view(dataset, [10, 5, 701])]
        mixed = Recshard.mix(sources; weights = Dict(0 => [3, 1], 40 => [1, 2]), length = 90)
        pass = epoch(mixed; seed = 7)
        order = [pass.index for _ in pass]
        # capi/tests/mix.rs has the same numbers from the Rust library.
        @test order[1:8] == [4, 2, 35, 3, 21, 34, 28, 18] .+ 1
        @test length(order) == length(mixed) == 90 && count(>(34), order[1:40]) == 10
        @test collect(epoch(mixed; seed = 7)) == reduce(vcat, sources)[order]
        @test length(Recshard.mix(sources)) == 37
        @test kind_thrown(() -> Recshard.mix(sources; weights = [1])) == :invalid_argument
        @test kind_thrown(() -> Recshard.mix(sources; length = -1)) == :invalid_argument
        @test kind_thrown(() -> Recshard.mix([])) == :invalid_argument
    end

    @testset "batches" begin
        dataset, Columns = numbered(), Recshard.Columns
        pass = batches(epoch(dataset; seed = 3), 8, "image", Columns(:n; dtype = Float32), ["n", "image"])
        sizes = map(pass) do (images, numbers, matrix)
            @test images isa Array{Int16,3} && images == stack(record["image"] for record in dataset[pass.indices])
            @test numbers isa Vector{Float32} && numbers == pass.indices
            @test matrix == stack([n, n, 2, 3, 4, 5, -n] for n in pass.indices)
            length(numbers)
        end
        @test sizes == [8, 8, 8, 6] && length(collect(batches(epoch(dataset), 8; drop_last = true))) == 3

        in_order() = epoch(dataset; shuffle = false)
        @test first(batches(in_order(), 3, Columns("tokens"; dtype = Int8, pad = -1))) == [1 2 3; 1 2 -1; -1 2 -1]
        @test first(batches(in_order(), 2, Columns(["n", "tokens"]; pad = Dict("tokens" => 0)))) == [1 2; 1 2; 1 2; 0 2]
        shared = in_order()
        numbers, records = batches(shared, 2, "n"), batches(shared, 3)
        @test (first(numbers), first(shared), first(records), first(numbers)) == ([1, 2], dataset[3], dataset[4:6], [7, 8])
        padded = batches(epoch(dataset; rank = 3, world_size = 4, tail = "pad"), 8, "n")
        @test first(padded) == padded.indices && findall(padded.is_filler) == [8]

        @test kind_thrown(() -> first(batches(in_order(), 3, "tokens"))) == :invalid_record
        @test kind_thrown(() -> first(batches(in_order(), 3, Columns("image"; dtype = UInt8)))) == :invalid_record
        @test kind_thrown(() -> batches(in_order(), 3, Columns("n"; dtype = String))) == :invalid_argument
        @test kind_thrown(() -> batches(in_order(), 0)) == :invalid_argument
        @test kind_thrown(() -> batches(epoch(golden("origin")), 3, "n")) == :invalid_argument
    end

    @testset "a mix of views resumes in batches on other ranks" begin
        dataset = numbered()
        mixed = Recshard.mix([view(dataset, 1:2:30), view(dataset, [2, 4])]; weights = [1, 1], length = 50)
        order = [record["n"] for record in epoch(mixed; seed = 5)]
        pass = batches(epoch(mixed; seed = 5, rank = 1, world_size = 2), 4, "n")
        @test collect(Iterators.take(pass, 2)) == [order[2:2:8], order[10:2:16]]
        @test reduce(vcat, batches(epoch(mixed; resume = Recshard.state(pass)), 7, "n")) == order[17:end]
        @test kind_thrown(() -> epoch(dataset; resume = Recshard.state(pass))) == :changed
    end

    @testset "skipping damage and healing it" begin
        dataset = golden("damaged/flipped.recs"; skip_damaged = true)
        records = scan(dataset)
        @test length(collect(records)) == 59 && only(Recshard.gaps(records)).records == 22:22
        @test thrown(() -> foreach(identity, dataset)).records == 22:22
        path = fresh()
        Recshard.Writer(writer -> write(writer, "a"), path; parity = "100%")
        rm(joinpath(path, "data-00000-of-00001.recs"))
        @test thrown(() -> Recshard.validate(path)).kind == :corrupt
        Recshard.restore(path)
        @test isnothing(Recshard.validate(path)) && Recshard.open(path) == ["a"]
    end

    @testset "parity heals the batches of a mix of views in lanes" begin
        path, numbers = fresh(), [1:2:30; 12; 14; 16]
        Recshard.Writer(writer -> foreach(n -> write(writer, (; n)), 1:30), path; shards = 3, parity = "100%")
        function read_mix()
            dataset = Recshard.open(path)
            mixed = Recshard.mix([view(dataset, 1:2:30), view(dataset, [12, 14, 16])]; length = 48)
            pass = batches(epoch(mixed; seed = 5, lanes = 2, rank = 1, world_size = 2), 8, "n")
            found = map(pass) do batch
                @test batch == numbers[pass.indices] && !any(pass.is_filler)
                batch
            end
            reduce(vcat, found)
        end
        before = read_mix()
        @test length(before) == 24 && any(in(11:20), before)

        # This shard has the records 11 to 20. Its first half is wiped out.
        shard = joinpath(path, "data-00001-of-00003.recs")
        open(file -> write(file, zeros(UInt8, filesize(shard) ÷ 2)), shard, "r+")
        @test kind_thrown(() -> Recshard.validate(path)) == :corrupt
        @test read_mix() == before
    end

    @testset "workers" begin
        worker = only(addprocs(1; exeflags = "--project=$(Base.active_project())"))
        @everywhere [worker] using Recshard
        dataset = golden("damaged/flipped.recs")
        @test remotecall_fetch(getindex, worker, dataset, 1:21) == dataset[1:21]
        error = thrown(() -> remotecall_fetch(collect, worker, dataset)).captured.ex
        @test (error.kind, basename(error.file), error.records) == (:corrupt, "flipped.recs", 22:22)

        part = [view(dataset, 9:-2:1); view(dataset, [3, 3])]
        @test remotecall_fetch(collect, worker, part) == dataset[[9:-2:1; 3; 3]]
        chain = foldl((before, _) -> vcat(before, part), 1:3000; init = part)
        @test remotecall_fetch(last, worker, chain) == dataset[3]
        mixed = Recshard.mix([part, view(dataset, 30:40)]; weights = [2, 1])
        @test remotecall_fetch(collect ∘ epoch, worker, mixed) == collect(epoch(mixed))

        path = fresh()
        dataset = Recshard.Writer(writer -> write(writer, "old"), path)
        Recshard.Writer(writer -> write(writer, "new"), path; overwrite = true)
        @test thrown(() -> remotecall_fetch(first, worker, dataset)).captured.ex.kind == :changed
        @test thrown(() -> remotecall_fetch(first, worker, view(dataset, [1]))).captured.ex.kind == :changed
        rmprocs(worker)
    end
end
