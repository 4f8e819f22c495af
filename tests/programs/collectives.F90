! Calls every blocking collective, and some requests, from Fortran, and checks each result against arithmetic.
! Define MPIF_H, USE_MPI or MPI_F08, and HAS_PERSISTENT if the MPI has persistent collectives.
! Its arguments: "init" or "threads" (for MPI_Init_thread), and the rounds.

#ifdef MPI_F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

module cases
#if defined(MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer, parameter :: n = 1000
  HANDLE(MPI_Comm) :: comm
  integer :: me, ranks, root, ierror, checks = 0

contains

  subroutine expect(what, holds)
    character(*), intent(in) :: what
    logical, intent(in) :: holds
    if (ierror /= MPI_SUCCESS .or. .not. holds) then
      print '(a, i0, 3a, i0)', 'rank ', me, ' is wrong in ', what, '; ierror is ', ierror
      flush (6)
      call MPI_Abort(MPI_COMM_WORLD, 1, ierror)
    end if
    checks = checks + 1
    ! So that a call which leaves it alone is caught.
    ierror = -1
  end subroutine

  pure function data_of(rank, length) result(values)
    integer, intent(in) :: rank, length
    integer :: values(length), i
    values = [(10000 * (rank + 1) + i, i = 1, length)]
  end function

  ! The sum of the data of the ranks below `last`.
  pure function sum_below(last, length) result(values)
    integer, intent(in) :: last, length
    integer :: values(length), i
    values = [(5000 * last * (last + 1) + last * i, i = 1, length)]
  end function

  subroutine reductions()
    integer :: mine(n), got(n), long(n * ranks), total(n * ranks), counts(ranks), r, first
    mine = data_of(me, n)
    got = 0
    call MPI_Allreduce(mine, got, n, MPI_INTEGER, MPI_SUM, comm, ierror)
    call expect('allreduce', all(got == sum_below(ranks, n)))
    got = mine
    call MPI_Allreduce(MPI_IN_PLACE, got, n, MPI_INTEGER, MPI_MAX, comm, ierror)
    call expect('allreduce in place', all(got == data_of(ranks - 1, n)))

    got = mine
    if (me == root) then
      call MPI_Reduce(MPI_IN_PLACE, got, n, MPI_INTEGER, MPI_SUM, root, comm, ierror)
    else
      call MPI_Reduce(mine, got, n, MPI_INTEGER, MPI_SUM, root, comm, ierror)
    end if
    call expect('reduce in place', all(got == merge(sum_below(ranks, n), mine, me == root)))

    call MPI_Scan(mine, got, n, MPI_INTEGER, MPI_SUM, comm, ierror)
    call expect('scan', all(got == sum_below(me + 1, n)))
    got = mine
    call MPI_Exscan(MPI_IN_PLACE, got, n, MPI_INTEGER, MPI_SUM, comm, ierror)
    call expect('exscan in place', me == 0 .or. all(got == sum_below(me, n)))

    long = data_of(me, n * ranks)
    total = sum_below(ranks, n * ranks)
    call MPI_Reduce_scatter_block(long, got, n, MPI_INTEGER, MPI_SUM, comm, ierror)
    call expect('reduce_scatter_block', all(got == total(n * me + 1:n * me + n)))
    counts = [(r, r = 1, ranks)]
    first = sum(counts(:me))
    call MPI_Reduce_scatter(MPI_IN_PLACE, long, counts, MPI_INTEGER, MPI_SUM, comm, ierror)
    call expect('reduce_scatter in place', all(long(:me + 1) == total(first + 1:first + me + 1)))
  end subroutine

  subroutine fortran_types()
    real :: single(n)
    double precision :: double(n), pair(2), best(2)
    complex(kind(1d0)) :: z
    integer(8) :: wide
    logical :: flags(3)
    character(5) :: word
    single = real(data_of(me, n))
    call MPI_Allreduce(MPI_IN_PLACE, single, n, MPI_REAL, MPI_SUM, comm, ierror)
    call expect('real', all(single == real(sum_below(ranks, n))))
    double = data_of(me, n) / 8d0
    call MPI_Allreduce(MPI_IN_PLACE, double, n, MPI_DOUBLE_PRECISION, MPI_SUM, comm, ierror)
    call expect('double precision', all(double == sum_below(ranks, n) / 8d0))
    wide = 2_8**40 + me
    call MPI_Allreduce(MPI_IN_PLACE, wide, 1, MPI_INTEGER8, MPI_MAX, comm, ierror)
    call expect('integer(8)', wide == 2_8**40 + ranks - 1)
    z = (1d0, 1d0)
    call MPI_Allreduce(MPI_IN_PLACE, z, 1, MPI_DOUBLE_COMPLEX, MPI_PROD, comm, ierror)
    call expect('complex', z == (1d0, 1d0)**ranks)
    flags = [.true., .false., me == root]
    call MPI_Allreduce(MPI_IN_PLACE, flags, 3, MPI_LOGICAL, MPI_LAND, comm, ierror)
    call expect('logical', flags(1) .and. .not. flags(2) .and. (flags(3) .eqv. ranks == 1))
    pair = [dble(-me), dble(me)]
    call MPI_Allreduce(pair, best, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, comm, ierror)
    call expect('minloc', all(best == [dble(1 - ranks), dble(ranks - 1)]))
    word = merge('hello', '     ', me == root)
    call MPI_Bcast(word, 5, MPI_CHARACTER, root, comm, ierror)
    call expect('character', word == 'hello')
  end subroutine

  subroutine equal_blocks()
    integer :: mine(n), got(n), whole(n, ranks), gathered(n, ranks), r
    mine = data_of(me, n)
    gathered = reshape([(data_of(r, n), r = 0, ranks - 1)], shape(gathered))
    call MPI_Barrier(comm, ierror)
    call expect('barrier', .true.)
    got = mine
    call MPI_Bcast(got, n, MPI_INTEGER, root, comm, ierror)
    call expect('bcast', all(got == data_of(root, n)))

    whole = 0
    call MPI_Gather(mine, n, MPI_INTEGER, whole, n, MPI_INTEGER, root, comm, ierror)
    call expect('gather', all(whole == merge(gathered, 0, me == root)))
    got = 0
    if (me == root) then
      call MPI_Scatter(whole, n, MPI_INTEGER, MPI_IN_PLACE, 0, MPI_INTEGER, root, comm, ierror)
    else
      call MPI_Scatter(whole, n, MPI_INTEGER, got, n, MPI_INTEGER, root, comm, ierror)
    end if
    call expect('scatter in place', all(got == merge(0, mine, me == root)))

    whole = 0
    whole(:, me + 1) = mine
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, whole, n, MPI_INTEGER, comm, ierror)
    call expect('allgather in place', all(whole == gathered))
    whole = reshape(data_of(me, n * ranks), shape(whole))
    call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, whole, n, MPI_INTEGER, comm, ierror)
    call expect('alltoall in place', all(whole == gathered + n * me))
  end subroutine

  ! Rank r has r + 1 elements, at the top of a column of its own.
  subroutine unequal_blocks()
    integer :: mine(n), got(n), whole(n, ranks), gathered(n, ranks), outgoing(n, ranks)
    integer :: counts(ranks), my_counts(ranks), starts(ranks), r
    mine = data_of(me, n)
    counts = [(r, r = 1, ranks)]
    my_counts = me + 1
    starts = n * (counts - 1)
    gathered = 0
    do r = 1, ranks
      gathered(:r, r) = data_of(r - 1, r)
    end do

    whole = 0
    call MPI_Gatherv(mine, me + 1, MPI_INTEGER, whole, counts, starts, MPI_INTEGER, root, comm, ierror)
    call expect('gatherv', all(whole == merge(gathered, 0, me == root)))
    got = 0
    call MPI_Scatterv(whole, counts, starts, MPI_INTEGER, got, me + 1, MPI_INTEGER, root, comm, ierror)
    call expect('scatterv', all(got == gathered(:, me + 1)))
    whole = 0
    call MPI_Allgatherv(mine, me + 1, MPI_INTEGER, whole, counts, starts, MPI_INTEGER, comm, ierror)
    call expect('allgatherv', all(whole == gathered))
    whole = 0
    outgoing = reshape(data_of(me, n * ranks), shape(outgoing))
    call MPI_Alltoallv(outgoing, my_counts, starts, MPI_INTEGER, whole, counts, starts, MPI_INTEGER, comm, &
                       ierror)
    call expect('alltoallv', all(whole == merge(gathered + n * me, 0, gathered /= 0)))
  end subroutine

  ! The compiler packs a section, or with mpi_f08 may hand its descriptor to the MPI.
  subroutine sections()
    integer :: grid(3, n), got(2 * n), mine(n)
    HANDLE(MPI_Datatype) :: row
    mine = data_of(me, n)
    grid = -1
    grid(2, :) = mine
    got = -1
    ! MPICH turns a descriptor into a derived type, which it then refuses to sum.
    if (.not. MPI_SUBARRAYS_SUPPORTED) then
      call MPI_Allreduce(grid(2, :), got(1::2), n, MPI_INTEGER, MPI_SUM, comm, ierror)
      call expect('strided sections', all(got(1::2) == sum_below(ranks, n)) .and. all(got(2::2) == -1))
    end if
    call MPI_Bcast(grid(2, :), n, MPI_INTEGER, root, comm, ierror)
    call expect('bcast of a row', all(grid(2, :) == data_of(root, n)) .and. all(grid(1::2, :) == -1))
    got = [mine, mine]
    call MPI_Allreduce(MPI_IN_PLACE, got(n + 1:), n, MPI_INTEGER, MPI_SUM, comm, ierror)
    call expect('contiguous section', all(got == [mine, sum_below(ranks, n)]))

    grid(1, :) = mine
    call MPI_Type_vector(n, 1, 3, MPI_INTEGER, row, ierror)
    call MPI_Type_commit(row, ierror)
    call MPI_Bcast(grid, 1, row, root, comm, ierror)
    call expect('derived type', all(grid(1, :) == data_of(root, n)) .and. all(grid(3, :) == -1))
    call MPI_Type_free(row, ierror)
  end subroutine

  ! Writes the left number before the right one, which shows the order of the ranks.
#ifdef MPI_F08
  subroutine join_digits(left_address, right_address, length, datatype)
    use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
    type(c_ptr), value :: left_address, right_address
    integer :: length
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    call c_f_pointer(left_address, left, [length])
    call c_f_pointer(right_address, right, [length])
#else
  subroutine join_digits(left, right, length, datatype)
    integer :: length, datatype, left(length), right(length)
#endif
    ! A Fortran operator is given Fortran's handle.
    if (datatype /= MPI_INTEGER) error stop 'the operator was given another datatype'
    right = left * 10**(1 + int(log10(right + 0.5))) + right
  end subroutine

  subroutine user_operator()
    HANDLE(MPI_Op) :: op
    integer :: digits(4), r
    digits = me + 1
    call MPI_Op_create(join_digits, .false., op, ierror)
    call MPI_Allreduce(MPI_IN_PLACE, digits, 4, MPI_INTEGER, op, comm, ierror)
    call expect('user operator', all(digits == sum([(r * 10**(ranks - r), r = 1, ranks)])))
    call MPI_Op_free(op, ierror)
  end subroutine

  ! Collectives beside a message round the ring.
  subroutine requests()
    integer, asynchronous, save :: mine(n), total(n), got(n), whole(n)
    integer, asynchronous :: ones(ranks), starts(ranks)
    integer :: r, index
    logical :: done
    HANDLE(MPI_Request) :: open(4)
    HANDLE(MPI_Datatype), asynchronous :: types(ranks)
    mine = data_of(me, n)
    ones = 1
    starts = [(4 * r, r = 0, ranks - 1)]
    types = MPI_INTEGER
    call MPI_Irecv(got, n, MPI_INTEGER, modulo(me - 1, ranks), 0, comm, open(1), ierror)
    call MPI_Iallreduce(mine, total, n, MPI_INTEGER, MPI_SUM, comm, open(2), ierror)
    call MPI_Isend(mine, n, MPI_INTEGER, modulo(me + 1, ranks), 0, comm, open(3), ierror)
    call MPI_Ialltoallw(mine, ones, starts, types, whole, ones, starts, types, comm, open(4), ierror)
    call MPI_Waitany(4, open, index, MPI_STATUS_IGNORE, ierror)
    call expect('waitany', count([(open(r) == MPI_REQUEST_NULL, r = 1, 4)]) == 1)
    call MPI_Waitall(4, open, MPI_STATUSES_IGNORE, ierror)
    call expect('waitall', all(total == sum_below(ranks, n)) .and. all(got == data_of(modulo(me - 1, ranks), n)) &
                .and. whole(ranks) == 10000 * ranks + me + 1 .and. open(2) == MPI_REQUEST_NULL)
#ifdef HAS_PERSISTENT
    call MPI_Alltoallw_init(mine, ones, starts, types, whole, ones, starts, types, comm, MPI_INFO_NULL, open(1), ierror)
    do r = 1, 2
      mine = r
      call MPI_Start(open(1), ierror)
      done = .false.
      do while (.not. done)
        call MPI_Test(open(1), done, MPI_STATUS_IGNORE, ierror)
      end do
      call expect('persistent', all(whole(:ranks) == r) .and. open(1) /= MPI_REQUEST_NULL)
    end do
    call MPI_Request_free(open(1), ierror)
#endif
  end subroutine

  subroutine check_on(communicator)
    HANDLE(MPI_Comm), intent(in) :: communicator
    comm = communicator
    call MPI_Comm_rank(comm, me, ierror)
    call MPI_Comm_size(comm, ranks, ierror)
    do root = 0, ranks - 1
      call reductions()
      call fortran_types()
      call equal_blocks()
      call unequal_blocks()
      call sections()
      call user_operator()
      call requests()
    end do
#ifdef MPI_F08
    ! Here ierror is optional.
    call MPI_Barrier(comm)
#endif
  end subroutine
end module

program collectives
  use cases
  implicit none
  HANDLE(MPI_Comm) :: reordered
  character(16) :: argument
  integer :: provided, rounds, round

  call get_command_argument(1, argument)
  if (argument == 'threads') then
    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, ierror)
    call expect('init_thread', provided >= MPI_THREAD_FUNNELED)
  else
    call MPI_Init(ierror)
  end if
  call get_command_argument(2, argument)
  read (argument, *) rounds

  do round = 1, rounds
    call check_on(MPI_COMM_WORLD)
  end do
  ! The second communicator may get the handle of the first.
  do round = -1, 1, 2
    call MPI_Comm_rank(MPI_COMM_WORLD, me, ierror)
    call MPI_Comm_split(MPI_COMM_WORLD, 0, 100 + round * me, reordered, ierror)
    call check_on(reordered)
    call MPI_Comm_free(reordered, ierror)
  end do
  call MPI_Finalize(ierror)
  print '(a, i0, a, i0, a)', 'rank ', me, ' passed ', checks, ' checks'
end program
