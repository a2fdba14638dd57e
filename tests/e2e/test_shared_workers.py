"""Who is named when a thread or a process that serves several tests blocks, crashes or leaks."""

import subprocess

import pytest
from harness import NO_NATIVE_STACKS, ONE_WORKER, SHORT_EXIT_LIMIT, blamed, needs_program, only
from suites import after_freeing_memory

#: The module `jobs`. Each `in_*(method, job)` runs a job in another process, which multiprocessing
#: starts by that method. All but `in_process` keep their worker for later calls.
JOBS = """
    import concurrent.futures, functools, multiprocessing, multiprocessing.managers

    children = []
    def nothing():
        pass
    def orphan():
        subprocess.run("sleep 987 >/dev/null 2>&1 &", shell=True)
    def child():
        nowhere = subprocess.DEVNULL
        children.append(subprocess.Popen(["sleep", "987"], stdout=nowhere, stderr=nowhere))

    def in_process(method, job):
        process = multiprocessing.get_context(method).Process(target=job)
        process.start()
        process.join()

    @functools.cache
    def executor(method):
        return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method))
    def in_executor(method, job):
        executor(method).submit(job).result()

    @functools.cache
    def pool(method):
        return multiprocessing.get_context(method).Pool(1)
    def in_pool(method, job):
        pool(method).apply(job)

    class Runner:
        def run(self, job): job()
    class Manager(multiprocessing.managers.BaseManager):
        pass
    Manager.register("Runner", Runner)
    @functools.cache
    def runner(method):
        manager = Manager(ctx=multiprocessing.get_context(method))
        manager.start()
        return manager.Runner()
    def in_manager(method, job):
        runner(method).run(job)

    def serve(jobs):
        for job in iter(jobs.get, None):
            job()
            jobs.task_done()
    @functools.cache
    def queue(method):
        context = multiprocessing.get_context(method)
        jobs = context.JoinableQueue()
        context.Process(target=serve, args=(jobs,)).start()
        atexit.register(jobs.put, None)
        return jobs
    def in_queue(method, job):
        queue(method).put(job)
        queue(method).join()
"""
#: We see who puts a job into a Queue. A SimpleQueue is written in C, so there we cannot.
each_kind_of_queue = pytest.mark.parametrize(
    ("queue_class", "culprit"),
    [("Queue", ("test_guilty", "observed")), ("SimpleQueue", ("test_first_user", "suspected"))],
    ids=["Queue", "SimpleQueue"],
)


def write_two_users(project, runner, method, job):
    """Write a suite in which one test is a worker's first user, and a later one gives it `job`."""
    project.suite(JOBS, "jobs.py")
    project.suite(f"""
        from jobs import *
        def test_first_user(): {runner}({method!r}, nothing)
        def test_between(): pass
        def test_guilty(): {runner}({method!r}, {job})
        def test_last(): pass
    """)


def leaked_sleep(project, *args):
    """Run the suite, and return the finding for the `sleep` process that it leaks."""
    result = project.run("--sentinel-reap", "-Wignore", *args)
    leaks = [finding for finding in result.findings if finding["leak"]]
    return only([finding for finding in leaks if "sleep 987" in finding["leak"]["names"]])


# Threads


@each_kind_of_queue
def test_a_job_that_blocks_the_exit_is_put_on_who_gave_it(project, queue_class, culprit):
    project.suite(f"""
        import queue
        jobs = queue.{queue_class}()
        def serve():
            while threading.main_thread().is_alive() or not jobs.empty():
                try:
                    jobs.get(timeout=0.05)()
                except queue.Empty:
                    pass
        def test_first_user(): threading.Thread(target=serve).start()
        def test_guilty(): jobs.put(forever)
        def test_last(): pass
    """)
    assert blamed(project.run(SHORT_EXIT_LIMIT).finding) == culprit


@each_kind_of_queue
def test_a_process_that_a_job_leaks_is_put_on_who_gave_it(project, queue_class, culprit):
    project.suite(JOBS, "jobs.py")
    project.suite(f"""
        from jobs import child
        import queue
        jobs = queue.{queue_class}()
        done = threading.Event()
        def serve():
            jobs.get()()
            done.set()
        def test_first_user():
            threading.Thread(target=serve).start()
        def test_guilty():
            jobs.put(child)
            done.wait()
    """)
    assert blamed(leaked_sleep(project)) == culprit


def test_a_job_that_crashes_on_freed_memory_is_only_suspected(project):
    source = """
        import queue
        jobs = queue.Queue()
        def serve():
            jobs.get()()
        def test_starts():
            threading.Thread(target=serve, daemon=True).start()
        def test_reads():
            jobs.put(read)
            forever()
    """
    project.suite(after_freeing_memory(source))
    result = project.run(NO_NATIVE_STACKS)
    assert blamed(result.finding) == ("test_reads", "suspected")


def test_a_crash_in_a_helpers_thread_is_not_its_first_users(project):
    helper = """
        import functools, queue
        @functools.cache
        def worker():
            jobs = queue.Queue()
            def serve():
                while True:
                    jobs.get()()
                    jobs.task_done()
            threading.Thread(target=serve, daemon=True).start()
            return jobs
        def call(job):
            worker().put(job)
            worker().join()
    """
    project.suite(helper, "shared.py")
    project.suite("""
        import shared
        def test_first_user(): shared.call(int)
        def test_guilty(): shared.call(segfault)
    """)
    assert blamed(project.run().finding) == ("test_guilty", "suspected")


def test_a_stuck_pool_worker_belongs_to_the_jobs_submitter(project):
    project.suite("""
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        release = threading.Event()
        threading._register_atexit(release.set)  # just before Python joins the pool
        def test_first_user(): pool.submit(int).result()
        def test_guilty(): pool.submit(release.wait)
    """)
    result = project.run()
    assert result.ending == ("passed", 0)
    assert result.failure() is None
    leak = only(result.findings)
    assert leak["severity"] == "warning"
    assert blamed(leak) == ("test_guilty", "observed")
    assert leak["culprit"]["location"] == project.line_of("release.wait")


NATIVE_POOL = """
    #include <pthread.h>
    #include <semaphore.h>
    static sem_t given, done;
    static pthread_t worker;
    static char *volatile job;
    static void *serve(void *unused) {
        for (;;) {
            sem_wait(&given);
            *job = 1;
            sem_post(&done);
        }
    }
    void run(char *buffer) {
        if (!worker) pthread_create(&worker, 0, serve, 0);
        job = buffer;
        sem_post(&given);
        while (sem_wait(&done)) {}
    }
"""


@needs_program("cc")
def test_the_crash_of_a_native_pool_is_put_on_its_caller_and_not_its_first_user(project):
    project.write("pool.c", NATIVE_POOL)
    build = ["cc", "-shared", "-fPIC", "-pthread", "pool.c", "-o", "libpool.so"]
    subprocess.run(build, cwd=project.path, check=True)
    project.suite("""
        run = ctypes.CDLL("./libpool.so").run
        def test_first_user(): run(ctypes.create_string_buffer(1))
        def test_guilty(): run(None)
    """)
    assert blamed(project.run().finding) == ("test_guilty", "suspected")


# Processes


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_orphan_of_a_tests_own_process_is_observed(project, method):
    write_two_users(project, "in_process", method, "orphan")
    assert blamed(leaked_sleep(project)) == ("test_guilty", "observed")


@pytest.mark.parametrize(
    ("runner", "method", "job"),
    [
        ("in_executor", "fork", "orphan"),
        ("in_executor", "spawn", "child"),
        ("in_executor", "forkserver", "orphan"),
        ("in_pool", "fork", "child"),
        ("in_pool", "forkserver", "orphan"),
        ("in_manager", "spawn", "orphan"),
        ("in_queue", "forkserver", "child"),
    ],
)
def test_what_a_worker_process_leaks_is_put_on_who_gave_the_job(project, runner, method, job):
    write_two_users(project, runner, method, job)
    assert blamed(leaked_sleep(project)) == ("test_guilty", "suspected")


def test_a_shared_pools_orphan_under_xdist(project):
    write_two_users(project, "in_executor", "spawn", "orphan")
    assert blamed(leaked_sleep(project, *ONE_WORKER)) == ("test_guilty", "suspected")


def test_a_worker_process_that_crashes_is_put_on_who_gave_the_job(project):
    write_two_users(project, "in_manager", "spawn", "segfault")
    crash = project.run().finding_of_kind("crash")
    assert crash["severity"] == "warning"
    assert blamed(crash) == ("test_guilty", "suspected")


def test_the_starter_of_a_worker_process_that_blocks_the_exit_is_only_suspected(project):
    project.suite(JOBS, "jobs.py")
    project.suite("""
        from jobs import *
        def test_first_user(): in_queue("spawn", nothing)
        def test_guilty(): queue("spawn").put(forever)
    """)
    hang = project.run(SHORT_EXIT_LIMIT, NO_NATIVE_STACKS).finding
    assert blamed(hang) == ("test_first_user", "suspected")


def test_the_first_user_of_a_helpers_process_is_only_suspected_however_work_arrives(project):
    project.suite("""
        import functools, multiprocessing
        def poll():
            while not os.path.exists("job"):
                time.sleep(0.01)
            forever()
        @functools.cache
        def start_worker():
            multiprocessing.Process(target=poll).start()
        def test_first_user():
            start_worker()
        def test_guilty():
            start_worker()
            pathlib.Path("job").touch()
    """)
    hang = project.run(SHORT_EXIT_LIMIT, NO_NATIVE_STACKS).finding
    assert blamed(hang) == ("test_first_user", "suspected")


def test_the_starter_of_a_server_is_only_suspected_of_a_later_orphan(project):
    project.suite("""
        import functools
        @functools.cache
        def shell():
            return subprocess.Popen("sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        def ask(line):
            print(line, file=shell().stdin, flush=True)
            shell().stdout.readline()
        @pytest.fixture(scope="session", autouse=True)
        def stop():
            yield
            shell().communicate("")
        def test_first_user(): ask("echo")
        def test_guilty(): ask("(sleep 987 >/dev/null 2>&1 &); echo")
        def test_last(): pass
    """)
    assert blamed(leaked_sleep(project)) == ("test_first_user", "suspected")


def test_an_orphan_with_a_copy_of_an_earlier_tests_environment(project):
    project.suite("""
        import functools
        environment = functools.cache(os.environ.copy)
        def run(line): subprocess.run(line, shell=True, env=environment())
        def test_first_user(): run("true")
        def test_guilty(): run("sleep 987 >/dev/null 2>&1 &")
    """)
    assert blamed(leaked_sleep(project)) == ("test_guilty", "suspected")
