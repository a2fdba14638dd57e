name: ci
on: [push, pull_request]
permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - run: python3 dev.py lint

  contract:
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install tox
      - run: tox -e contract

  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.10", tox: py310-lowest }
          - { python: "3.11", tox: py311-pytest83 }
          - { python: "3.12", tox: py312-pytest84 }
          - { python: "3.13", tox: py313 }
          - { python: "3.14", tox: py314 }
          - { python: "3.15", tox: py315 }
    services:
      postgres:
        image: postgres:15
        env:
          POSTGRES_HOST_AUTH_METHOD: trust
        ports: ["5432:5432"]
        options: --health-cmd pg_isready --health-interval 5s
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install -y gdb
      - run: pip install tox
      - run: tox -e ${{ matrix.tox }}
        env:
          SENTINEL_POSTGRES: postgresql://postgres@127.0.0.1/postgres
