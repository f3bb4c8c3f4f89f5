include { codeDigest ; condaOf ; containerOf ; flags } from '../shared'

process COMPOSITION {
    tag "${method}"
    label 'process_low'
    conda { condaOf('comparison') }
    container { containerOf('comparison') }
    ext code: { codeDigest('composition') }

    input:
    tuple val(method), path(result, stageAs: 'result/*')
    path samples, stageAs: 'samples/*'
    val options

    output:
    tuple val(method), path('*.tsv'), emit: tables

    script:
    def args = task.ext.args ?: ''
    """
    # Code ${task.ext.code}
    composition.py ${flags(results: result, samples: samples)} --outdir . ${options} ${args}
    """

    stub:
    """
    touch composition_tests.tsv
    """
}
