format: jb-book
root: book/introduction
parts:
  - caption: Chapters
    chapters:
      - file: notebooks/forgetting.ipynb
      - file: notebooks/split_cifar100.ipynb
      - file: notebooks/experiment.ipynb
  - caption: Manual
    chapters:
      - file: book/install
      - file: book/running
      - file: book/settings
      - file: book/data
      - file: book/records
      - file: book/library
      - file: book/speed
      - file: book/api
      - file: book/bibliography
