"""The words and symbols of `halo_mass`."""

# A report defines those that it uses. A key lists the spellings of one term.
TERMS = {
    "mse, MSE": (
        "The mean squared error of the predicted log M, over the scored particles of the test boxes. Lower is better."
    ),
    "r2, R²": (
        "The share of the variance of log M that a model explains: 1 is perfect, and 0 is no better than guessing the "
        "mean."
    ),
    "hmf_chi2, χ²": (
        "The misfit of the mass function, box by box: (predicted − true count)² over their mean, averaged over the "
        "mass bins and the test boxes. 0 is perfect. A model that knows nothing of a box gets 1 or more."
    ),
    "completeness": (
        "The share of the true halos above 100 particles that match a predicted one. Two halos match if each holds "
        "over half of the other's particles."
    ),
    "purity": "The share of the predicted halos above 100 particles that match a true one.",
    "mass_scatter": (
        "The standard deviation of predicted less true log M, among the matched halos above 100 particles."
    ),
    "prior": "A model that ignores the test box, and repeats what it saw in the training boxes.",
    "preview": (
        "A short, coarse simulation from the same initial conditions. preview_fof calibrates its groups on the "
        "training boxes, and preview_cnn first corrects them with a network."
    ),
    "p3m": "Gravity from a mesh, with the pull of close pairs of particles added, so that small halos form.",
    "power spectrum": "How strongly things cluster in waves of each wavenumber k, written P(k).",
    "A_s": (
        "The amplitude of the ripples in the early universe's density. Ours has about 2e-9. With more, structure "
        "forms earlier."
    ),
    "Ω_m, omega_m": "The share of today's universe that is matter. Ours has about 0.3.",
    "σ8, sigma_8": (
        "The strength of the ripples in density: their typical size in spheres of radius 8 Mpc/h, had they grown "
        "until today as small ones do. Ours has about 0.8."
    ),
    "CNN": (
        "A convolutional neural network. Here it sees an image of the surroundings of a particle, and predicts the "
        "mass of the halo in which that particle ends."
    ),
    "halo": "A clump of dark matter that its own gravity holds together.",
    "particle": "A simulation follows the dark matter as many equal masses, its particles.",
    "box, boxes": (
        "One simulated cube of the universe. A model learns from the training boxes, and is scored on the test boxes."
    ),
    "image": "The small cube of a box, centred on a particle, that the network sees.",
    "log M": "The logarithm to base 10 of a halo's mass M, in Msun/h.",
    "dex": "One step in a logarithm to base 10, so a factor of ten.",
    "Msun/h, Mpc/h, h/Mpc": (
        "Masses are in suns (M☉), and lengths in megaparsecs of 3.26 million light years. Both are divided by h, the "
        "Hubble constant in units of 100 km/s/Mpc."
    ),
    "friends-of-friends, FoF": (
        "A way to find halos: particles that are nearer than a set distance belong to the same one."
    ),
    "mass function": "The number of halos in a unit of volume and of log M, written dn/dlog M.",
    "Poisson error": "The scatter that chance gives a count of n things, which is √n.",
    "d(M)": "(MSE of the baseline − MSE of the arm) / MSE of the arm, among particles whose halos have the mass M.",
    "k": "The wavenumber, 2π over a wavelength.",
    "snapshot": "The positions and velocities of all the particles at one time.",
    "redshift, z_ini, z_input, z_final": (
        "A measure of time: 0 is today, and higher is earlier. A simulation starts at z_ini, the network sees it "
        "at z_input, and its halos are found at z_final."
    ),
    "box_size": "The side of a box, in Mpc/h.",
    "resolution": "The side of one cell of an image, in Mpc/h.",
    "min_log_mass, max_log_mass": "The range of log M in which particles are scored.",
}
