name: amphibian
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch>=2.11
  - torchvision
  - pip
  - pip:
      - --editable .[book,test]
